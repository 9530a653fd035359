// The commissioning report: printing it, and gathering the form's limits into the JSON that is saved.

document.querySelector("#print")?.addEventListener("click", () => print());

const form = document.querySelector("#limits");
form?.addEventListener("input", () => {
  const limits = {};
  for (const input of form.querySelectorAll("[data-limit]")) {
    if (input.value === "") continue;
    const path = input.dataset.limit.split(" ");
    const name = path.pop();
    path.reduce((part, key) => (part[key] ??= {}), limits)[name] = input.valueAsNumber;
  }
  form.elements.limits.value = Object.keys(limits).length ? JSON.stringify(limits) : "null";
});
