// Where the page gets its candidates and leaves its grades: this file, and the browser's storage.

const data = JSON.parse(document.getElementById("data").textContent);
const STORE = `lensfinder ${data.name}`;
const saves = () => JSON.parse(localStorage.getItem(STORE) ?? "[]"); // each is one screen's answers
const store = (all) => localStorage.setItem(STORE, JSON.stringify(all));
const indexOf = (answer) => data.cards.findIndex((card) => card.id === answer.id);

function answersOf(grader) {
  const own = saves().filter((save) => save.grader === grader);
  return new Map(own.flatMap((save) => save.answers).map((answer) => [answer.id, answer]));
}

function progress(name, start = 0) {
  const graders = [...new Set(saves().map((save) => save.grader))];
  const typed = name.trim() || (graders.at(-1) ?? "");
  const grader = graders.find((known) => known.toLowerCase() === typed.toLowerCase()) ?? typed;
  const done = answersOf(grader);
  const onward = [...data.cards.slice(start), ...data.cards.slice(0, start)];
  const waiting = onward.filter((card) => !done.has(card.id)).slice(0, data.mosaic);
  const index = waiting[0]?.index ?? Math.min(start, data.cards.length - 1);
  return { ...data.outline, grader, graders, graded: done.size, index, waiting };
}

const replies = {
  session: ({ grader }) => progress(grader),
  candidate: ({ index, grader }) => ({ ...data.cards[index], ...answersOf(grader).get(data.cards[index].id) }),
  grade(_, save) {
    if (!save.grader) throw new Error("type your name at the top first.");
    store([...saves(), save]);
    return progress(save.grader, indexOf(save.answers.at(-1)) + 1);
  },
  undo(_, { grader }) {
    const all = saves();
    const last = all.findLastIndex((save) => save.grader === grader);
    if (last < 0) throw new Error("There is no grade to undo.");
    const [{ answers }] = all.splice(last, 1);
    const index = indexOf(answers[0]);
    store(all);
    return { ...progress(grader, index), index, id: answers[0].id, undone: answers.length };
  },
};
const ask = async (path, query, body) => replies[path](query, body);
const pictureOf = ({ index }, { subtract }) => data.cards[index].pictures[subtract];

document.getElementById("download").onclick = () => {
  // The apostrophe keeps a spreadsheet from running the text as a formula.
  const cell = (text) => `"${text.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const rows = [...answersOf(session.grader).values()].map(({ id, grade, tags = [], comment = "" }) =>
    [id, session.grader, grade, tags.join(" "), comment].map(cell).join(","),
  );
  const text = [`${data.outline.blind ? "item" : "id"},grader,grade,tags,comment`, ...rows, ""].join("\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `grades-${session.grader}.csv` }).click();
};
