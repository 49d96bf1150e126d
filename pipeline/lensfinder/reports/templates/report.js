const $ = (id) => document.getElementById(id);
const number = (value) => Math.round(value).toLocaleString("en");

for (const button of document.querySelectorAll("button.views")) {
  button.onclick = () => {
    button.ariaExpanded = button.parentNode.classList.toggle("large");
    button.scrollIntoView({ block: "nearest" });
  };
}

if ($("budget")) {
  const steps = JSON.parse($("budget").dataset.steps);
  const last = steps.length - 1;
  const stepAt = (top) => Math.max(steps.findLastIndex((step) => step.top <= top), 0);

  function show(top) {
    const before = steps[stepAt(top)];
    const after = steps[Math.min(stepAt(top) + 1, last)];
    const share = (top - before.top) / (after.top - before.top) || 0;
    const value = (key) => before[key] + share * (after[key] - before[key]);
    const source = (share ? after : before).lenses_from;
    $("budget-threshold").textContent = value("threshold").toFixed(2);
    $("budget-lenses").textContent = source
      ? `${number(value("lenses"))} (${number(value("lenses_low"))} to ${number(value("lenses_high"))}), from the ${source}`
      : "an unknown number";
    $("budget-top").textContent = top;
  }

  $("slider").max = last;
  $("slider").oninput = () => show(($("top").value = steps[$("slider").value].top));
  $("top").oninput = () => {
    const top = Math.min(Math.max(Math.floor($("top").value), 1), steps[last].top);
    $("slider").value = stepAt(top);
    show(top);
  };
  $("top").oninput();
}
