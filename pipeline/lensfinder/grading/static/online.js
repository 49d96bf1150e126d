// Where the page gets its candidates and leaves its grades: the server.

async function ask(path, query, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, body && { ...post, body: JSON.stringify(body) })
    .catch(() => {
      throw new Error("the server is not running. Start `lensfinder grade` again, and carry on here.");
    });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const pictureOf = ({ id }, view) => `picture?${new URLSearchParams({ id, ...view })}`;
