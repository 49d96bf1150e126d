// One candidate at a time. `ask` and `pictureOf` come from online.js or offline.js.

const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const element = (tag, text, more) => Object.assign(document.createElement(tag), { textContent: text }, more);
const screen = document.body.dataset; // its `screen` is single, mosaic or end

let session; // the grader, the progress and where to go next, as the server last told it
let candidate; // the one on screen
let shownAt = Infinity; // since when, and Infinity while it is being replaced
let underWay = Promise.resolve();
let outcome = { text: "", failed: false };
let refusal = "";
const drafts = new Map(); // by id, the tags and comment that wait for a grade

function say(text = outcome.text, failed = outcome.failed) {
  outcome = { text, failed };
  $("message").textContent = `${text} ${refusal}`.trim();
  $("message").classList.toggle("error", failed || Boolean(refusal));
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

function offer(select, values) {
  const chosen = select.value;
  select.replaceChildren(...values.map((value) => element("option", value)));
  if (values.includes(chosen)) select.value = chosen;
}

const pictureUrl = (card, subtract, band = $("band").value) =>
  pictureOf(card, { band, stretch: $("stretch").value, subtract });
const images = () => [$("image"), $("residual")];

// Pictures load out of sight, in the band and stretch that are chosen by the time they have.
async function load(urls) {
  const asked = urls();
  const loaded = asked.map((src) => Object.assign(new Image(), { src }));
  await Promise.allSettled(loaded.map((image) => image.decode()));
  return asked[0] === urls()[0] ? loaded : load(urls);
}

const loadPair = (card) => load(() => [0, 1].map((subtract) => pictureUrl(card, subtract)));
const putUp = (loaded) =>
  images().forEach((old, which) => old.replaceWith(Object.assign(loaded[which], { id: old.id, alt: old.alt })));

async function redraw() {
  if (screen.screen === "mosaic") return redrawTiles();
  const drawn = candidate;
  const loaded = drawn && (await loadPair(drawn));
  if (loaded && drawn === candidate) putUp(loaded);
}

function frame() {
  document.body.style.setProperty("--zoom", $("zoom").checked ? 2 : 1);
  // The overlay is markup that the server makes from numbers alone.
  for (const layer of all("#views .stamp span")) layer.innerHTML = candidate?.overlays[+$("zoom").checked] ?? "";
}

const notes = () => ({ tags: all("#tags :checked").map((box) => box.value), comment: $("comment").value });

async function show(index) {
  const next = await ask("candidate", { index, grader: session.grader });
  offer($("band"), next.bands);
  putUp(await loadPair(next));
  candidate = next;
  screen.screen = "single";
  $("title").textContent = candidate.title;
  Object.assign($("mass-model"), { hidden: !candidate.mass_model, src: candidate.mass_model ?? "data:," });
  $("scale").textContent = candidate.no_picture ?? "As observed";
  $("facts").replaceChildren(
    ...Object.entries(candidate.facts).flatMap(([key, value]) => [element("dt", key), element("dd", value)]),
  );
  $("members").replaceChildren(...candidate.members.map((score) => element("li", score.toFixed(2))));
  for (const button of all("[data-grade]")) button.ariaPressed = button.dataset.grade === candidate.grade;
  const { tags = [], comment = "" } = drafts.get(candidate.id) ?? candidate;
  for (const box of all("#tags input")) box.checked = tags.includes(box.value);
  $("comment").value = comment;
  frame();
  const following = session.waiting.find((card) => card.index > index);
  if (following) new Image().src = pictureUrl(following, 1);
}

// Take the server's reply, and go on to whatever comes next.
async function follow(reply, done, onward = advance) {
  session = reply;
  outcome.text = done;
  offer($("stretch"), session.stretches);
  $("graders").replaceChildren(...session.graders.map((name) => element("option", name)));
  try {
    await onward();
  } finally {
    $("progress").textContent = `${session.graded} of ${session.total} graded`;
    Object.assign($("bar"), { max: session.total, value: session.graded });
    say();
  }
}

function advance() {
  if (picked.length) return show(picked[0].index);
  if (session.waiting.length) return inMosaics ? showTiles(session.waiting, "Mosaic") : show(session.index);
  $("steps").replaceChildren(
    ...Object.entries(session.steps).map(([command, effect]) => {
      const step = element("li", ` ${effect}`);
      step.prepend(element("code", command));
      return step;
    }),
  );
  screen.screen = "end";
}

async function start(grader) {
  const reply = await ask("session", { grader });
  $("grader").value = reply.grader;
  $("question").hidden = !reply.blind;
  $("ring").parentNode.hidden = reply.blind;
  $("similar").hidden = reply.blind || Boolean($("data"));
  $("tags").replaceChildren(
    ...reply.tags.map((value, index) => {
      const label = element("label", "");
      label.append(element("kbd", index + 1), value, element("input", "", { type: "checkbox", value }));
      return label;
    }),
  );
  history.replaceState(null, "", `?${new URLSearchParams({ grader: reply.grader })}`);
  picked = [];
  drafts.clear();
  await follow(reply, "");
}

function save(shown, answers) {
  if (!shown.every((image) => image.naturalWidth)) {
    throw new Error("a candidate cannot be graded without its pictures. Skip it, or reload.");
  }
  return ask("grade", {}, { grader: session.grader, answers });
}

async function grade(letter) {
  const { id, place, title } = candidate;
  const reply = await save(images(), [{ id, place, grade: letter, ...notes() }]);
  picked = picked.filter((card) => card.id !== id);
  await follow(reply, `Saved ${letter} for ${title.toLowerCase()}.`);
}

async function undo() {
  const reply = await ask("undo", {}, { grader: session.grader });
  const single = reply.undone === 1;
  picked = single && (inMosaics || picked.length) ? [{ index: reply.index, id: reply.id }, ...picked] : [];
  await follow(reply, "Undone.", single ? () => show(reply.index) : advance);
}

function back() {
  if (screen.screen === "end") return show(candidate?.index ?? session.total - 1);
  return candidate.index > 0 && show(Math.min(candidate.index, session.total) - 1);
}

function skip() {
  if (!picked.length) return candidate.index + 1 < session.total && show(candidate.index + 1);
  picked.shift();
  return advance();
}
