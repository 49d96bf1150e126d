// Many candidates at once, for a fast first pass. Those that are picked are then shown singly.

let inMosaics = false;
let tiles = []; // the cards of the mosaic on screen
let picked = []; // those that wait for a closer look

const loadTiles = (cards) => load(() => cards.map((card) => pictureUrl(card, +$("subtract").checked, "colour")));

async function showTiles(cards, title) {
  const loaded = await loadTiles(cards);
  tiles = cards;
  $("tiles").replaceChildren(
    ...loaded.map((image, place) => {
      const tile = element("button", "", { className: "stamp", ariaPressed: false, ariaLabel: `Picture ${place + 1}` });
      tile.onclick = () => (tile.ariaPressed = tile.ariaPressed !== "true");
      tile.append(image);
      return tile;
    }),
  );
  $("title").textContent = title;
  screen.screen = "mosaic";
}

async function redrawTiles() {
  const drawn = tiles;
  const loaded = await loadTiles(drawn);
  if (drawn === tiles) all("#tiles button").forEach((tile, place) => tile.replaceChildren(loaded[place]));
}

async function gradeRest() {
  const chosen = all("#tiles button").map((tile) => tile.ariaPressed === "true");
  const rest = tiles.filter((_, place) => !chosen[place]).map(({ id, place }) => ({ id, place, grade: "N" }));
  const reply = rest.length ? await save(all("#tiles img"), rest) : session;
  picked = tiles.filter((_, place) => chosen[place]);
  await follow(reply, `Saved N for ${rest.length}.`);
}

async function showSimilar() {
  say("Comparing. The first time takes longest.");
  const cards = await ask("similar", { id: candidate.id, grader: session.grader });
  say(cards.length ? "" : "You have graded all that are like it.");
  if (cards.length) await showTiles(cards, `Like ${candidate.title.toLowerCase()}`);
}

function toggleMosaics() {
  $("mosaic").ariaPressed = inMosaics = screen.screen === "single" && !inMosaics;
  picked = [];
  return advance();
}
