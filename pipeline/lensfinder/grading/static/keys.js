// Keys and buttons, and the care that a press lands on the candidate that it was meant for.

let pressedAt = null; // when the key or button went down, which may be long before its click

function refuse(why) {
  refusal = `A press was ignored: ${why}`;
  say();
}

// A press never waits its turn, since it would then land on a candidate that nobody has seen.
function press(act, event) {
  // A screen reader clicks with no key or pointer.
  const at = pressedAt ?? event.timeStamp;
  pressedAt = null;
  if (at < shownAt) return refuse("it came before the pictures did.");
  if (!screen.screen) return refuse("there is no candidate. Reload the page.");
  if (event.detail > 1 && act !== back && act !== skip) return refuse("it was a double click.");
  if ($("grader").value !== session.grader) return refuse("the new name is not in use yet.");
  refusal = "";
  say("", false);
  begin(act);
}

function cycle(select) {
  select.selectedIndex = (select.selectedIndex + 1) % select.length;
  redraw();
}

const keys = []; // a key, the control that must be on screen for it to work, and what it does
function bind(button, key, act) {
  button.onclick = (event) => press(act, event);
  keys.push([key, () => button, button.onclick]);
}
for (const button of all("[data-grade]")) {
  bind(button, button.dataset.grade.toLowerCase(), () => grade(button.dataset.grade));
}
bind($("rest"), "n", gradeRest);
bind($("undo"), "u", undo);
bind($("back"), "arrowleft", back);
bind($("skip"), "arrowright", skip);
bind($("similar"), "l", showSimilar);
bind($("mosaic"), "m", toggleMosaics);
for (const [key, id] of Object.entries({ v: "band", s: "stretch" })) keys.push([key, () => $(id), () => cycle($(id))]);
for (const [key, id] of Object.entries({ z: "zoom", r: "ring", g: "subtract" })) {
  keys.push([key, () => $(id), () => $(id).click()]);
}
for (const key of "1234") {
  const box = () => all("#tags input")[key - 1];
  keys.push([key, box, () => box().click()]);
}
keys.push(["t", () => $("comment"), () => $("comment").focus()]);

$("band").onchange = $("stretch").onchange = $("subtract").onchange = redraw;
$("zoom").onchange = frame;
$("tags").onchange = $("comment").oninput = () => drafts.set(candidate.id, notes());
$("grader").onchange = ({ target }) => {
  target.blur();
  say("", false);
  begin(() => start(target.value));
};

document.querySelector("footer").onpointerdown = (event) => (pressedAt = event.timeStamp);
document.addEventListener("keydown", (event) => {
  if (event.target === $("comment")) return ["Enter", "Escape"].includes(event.key) && event.target.blur();
  if (event.target === $("grader") || event.ctrlKey || event.metaKey || event.altKey) return;
  const act = keys.find(([key, control]) => key === event.key.toLowerCase() && control()?.offsetParent)?.[2];
  const clicks = event.target.matches("footer button") && ["Enter", " "].includes(event.key);
  if (!act && !clicks) return;
  const held = event.repeat && !event.key.startsWith("Arrow");
  if (act || held) event.preventDefault();
  if (held) return refuse("the key was held down.");
  pressedAt = event.timeStamp;
  act?.(event);
});

begin(() => start(new URLSearchParams(location.search).get("grader") ?? ""));
