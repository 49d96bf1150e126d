const $ = (id) => document.getElementById(id);
const element = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });

let session; // the grader, the progress and where to go next, as the server last told it
let candidate; // the one on screen
let shownAt = Infinity; // since when, and Infinity while it is being replaced
let pressedAt = null; // when the key or button went down, which may be long before its click
let underWay = Promise.resolve();
let outcome = { text: "", failed: false };
let refusal = "";

async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function say(text = outcome.text, failed = outcome.failed) {
  outcome = { text, failed };
  $("message").textContent = `${text} ${refusal}`.trim();
  $("message").classList.toggle("error", failed || Boolean(refusal));
}

function refuse(why) {
  refusal = `A press was ignored: ${why}`;
  say();
}

// Nothing is taken from the start of an act until the next pictures are up.
function begin(act) {
  shownAt = Infinity;
  $("views").ariaBusy = true;
  const own = (underWay = underWay
    .then(act)
    .catch((error) => say(`${outcome.text} That did not go through: ${error.message}`, true))
    .then(() => {
      if (own !== underWay) return;
      shownAt = performance.now();
      $("views").ariaBusy = false;
    }));
}

// A press never waits its turn, since it would then land on a candidate that nobody has seen.
function press(act, event) {
  // A screen reader clicks with no key or pointer.
  const at = pressedAt ?? event.timeStamp;
  pressedAt = null;
  if (at < shownAt) return refuse("it came before the pictures did.");
  if (!candidate) return refuse("there is no candidate. Reload the page.");
  if (event.detail > 1 && act !== back && act !== skip) return refuse("it was a double click.");
  if ($("grader").value !== session.grader) return refuse("the new name is not in use yet.");
  refusal = "";
  say("", false);
  begin(act);
}

function offer(select, values) {
  const chosen = select.value;
  select.replaceChildren(...values.map((value) => element("option", value)));
  if (values.includes(chosen)) select.value = chosen;
}

function pictureUrl(index, subtract) {
  const query = { index, band: $("band").value, stretch: $("stretch").value, subtract };
  return `picture?${new URLSearchParams(query)}`;
}

const images = () => [$("image"), $("residual")];

// Pictures load out of sight, in the band and stretch that are chosen by the time they have.
async function load(index) {
  const url = pictureUrl(index, 0);
  const loaded = images().map(({ id, alt }, less) =>
    Object.assign(new Image(), { id, alt, src: pictureUrl(index, less) }),
  );
  await Promise.allSettled(loaded.map((image) => image.decode()));
  return url === pictureUrl(index, 0) ? loaded : load(index);
}

const putUp = (loaded) => images().forEach((image, which) => image.replaceWith(loaded[which]));

async function redraw() {
  const drawn = candidate;
  const loaded = drawn && (await load(drawn.index));
  if (loaded && drawn === candidate) putUp(loaded);
}

function frame() {
  if (!candidate) return;
  const zoom = $("zoom").checked ? 2 : 1;
  const width = candidate.width_arcsec / zoom;
  $("views").style.setProperty("--zoom", zoom);
  $("views").style.setProperty("--ring", `${(200 * candidate.theta_e_arcsec) / width}%`);
  for (const ring of document.querySelectorAll(".ring")) {
    ring.hidden = !$("ring").checked || candidate.theta_e_arcsec === null;
  }
  $("scale").textContent = candidate.no_picture ?? `${width.toFixed(1)}″ across`;
}

async function show(index) {
  const next = await ask(`candidate?${new URLSearchParams({ index, grader: session.grader })}`);
  offer($("band"), next.bands);
  putUp(await load(index));
  candidate = next;
  $("title").textContent = `Rank ${candidate.rank}`;
  $("facts").replaceChildren(
    ...Object.entries(candidate.facts).flatMap(([key, value]) => [element("dt", key), element("dd", value)]),
  );
  $("members").replaceChildren(...candidate.members.map((score) => element("li", score.toFixed(2))));
  for (const button of document.querySelectorAll("[data-grade]")) {
    button.ariaPressed = button.dataset.grade === candidate.grade;
  }
  frame();
  if (index + 1 < session.total) new Image().src = pictureUrl(index + 1, 1);
}

async function follow(reply, done) {
  session = reply;
  outcome.text = session.graded === session.total ? `${done} Every candidate has your grade.` : done;
  offer($("stretch"), session.stretches);
  try {
    await show(session.index);
  } finally {
    $("progress").textContent = `${session.graded} of ${session.total} graded`;
    Object.assign($("bar"), { max: session.total, value: session.graded });
    say();
  }
}

async function start(grader) {
  const reply = await ask(`session?${new URLSearchParams({ grader })}`);
  $("grader").value = reply.grader;
  history.replaceState(null, "", `?${new URLSearchParams({ grader: reply.grader })}`);
  await follow(reply, "");
}

async function grade(letter) {
  if (!images().every((image) => image.naturalWidth)) {
    throw new Error("a candidate cannot be graded without its pictures. Skip it, or reload.");
  }
  const { id, place, rank } = candidate;
  const reply = await ask("grade", { id, place, grader: session.grader, grade: letter });
  await follow(reply, `Saved ${letter} for rank ${rank}.`);
}

const undo = async () => follow(await ask("undo", { grader: session.grader }), "Undone.");
const back = () => candidate.index > 0 && show(candidate.index - 1);
const skip = () => candidate.index + 1 < session.total && show(candidate.index + 1);

function cycle(select) {
  select.selectedIndex = (select.selectedIndex + 1) % select.length;
  redraw();
}

const keys = {
  v: () => cycle($("band")),
  s: () => cycle($("stretch")),
  z: () => $("zoom").click(),
  r: () => $("ring").click(),
};
const bind = (button, key, act) => (button.onclick = keys[key] = (event) => press(act, event));
for (const button of document.querySelectorAll("[data-grade]")) {
  bind(button, button.dataset.grade.toLowerCase(), () => grade(button.dataset.grade));
}
bind($("undo"), "u", undo);
bind($("back"), "arrowleft", back);
bind($("skip"), "arrowright", skip);
$("band").onchange = $("stretch").onchange = redraw;
$("zoom").onchange = $("ring").onchange = frame;
$("grader").onchange = ({ target }) => {
  target.blur();
  say("", false);
  begin(() => start(target.value));
};

document.querySelector("footer").onpointerdown = (event) => (pressedAt = event.timeStamp);
document.addEventListener("keydown", (event) => {
  if (event.target === $("grader") || event.ctrlKey || event.metaKey || event.altKey) return;
  const act = keys[event.key.toLowerCase()];
  const clicks = event.target.matches("button") && ["Enter", " "].includes(event.key);
  if (!act && !clicks) return;
  const held = event.repeat && !event.key.startsWith("Arrow");
  if (act || held) event.preventDefault();
  if (held) return refuse("the key was held down.");
  pressedAt = event.timeStamp;
  act?.(event);
});

begin(() => start(new URLSearchParams(location.search).get("grader") ?? ""));
