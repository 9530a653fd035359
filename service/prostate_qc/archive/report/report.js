// Filters, orders and pages the exams, which the page holds worst first. The address's fragment holds the choice.
const { page: perPage, checks } = JSON.parse(document.getElementById("checks").textContent);
const section = document.getElementById("exams");
const form = section.querySelector("form");
const list = document.getElementById("list");
const exams = [...list.children].map((card) => ({
  card,
  ...card.dataset,
  figures: JSON.parse(card.dataset.figures),
  words: `${card.querySelector("h3 bdi").textContent} ${card.querySelector(".facts").textContent}`.toLowerCase(),
}));
let chosen = [];
let first = 0;

function fits(exam, { search, fault, sort, ...equal }) {
  return (
    Object.entries(equal).every(([name, value]) => !value || exam[name] === value) &&
    search.toLowerCase().split(/[\s,^]+/).every((word) => exam.words.includes(word)) &&
    (!fault || ["fail", "marginal"].includes(exam.figures[fault]?.[0]))
  );
}

// The lower an exam's rank, the earlier it is shown. One without a rank comes last.
function rank(exam, sort) {
  const check = checks.find(([code]) => code === sort);
  const value = check ? exam.figures[sort]?.[1] ?? NaN : Date.parse(exam.date.replace(" ", "T"));
  return Number.isNaN(value) ? Number.MAX_VALUE : (check ? check[3] : sort === "newest") ? -value : value;
}

function choose() {
  const choice = Object.fromEntries(new FormData(form));
  chosen = exams.filter((exam) => fits(exam, choice));
  if (choice.sort) chosen.sort((a, b) => rank(a, choice.sort) - rank(b, choice.sort));
  show(0);
}

function show(from) {
  first = from;
  const cards = chosen.slice(first, first + perPage).map((exam) => exam.card);
  for (const card of cards) card.hidden = false;
  list.replaceChildren(...cards);
  for (const pager of section.querySelectorAll(".pager")) {
    const [previous, count, next] = pager.children;
    count.value = cards.length ? `${first + 1}–${first + cards.length} of ${chosen.length}` : "No exam fits";
    previous.disabled = first === 0;
    next.disabled = first + perPage >= chosen.length;
  }
}

function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  if (location.hash.includes("=") || !location.hash) {
    for (const field of form.elements) field.value = wanted.get(field.name) ?? "";
  }
  choose();
  if (location.hash.includes("=")) section.scrollIntoView();
}

function listChecks(details) {
  const figures = JSON.parse(details.closest(".exam").dataset.figures);
  const table = details.appendChild(document.createElement("table"));
  for (const [code, label, unit] of checks.filter(([code]) => code in figures)) {
    const [status, value] = figures[code];
    const row = Object.assign(table.insertRow(), { className: status === "pass" ? "" : status });
    row.insertCell().textContent = label;
    const figure = value === null ? "–" : `${+value.toPrecision(3)} ${unit}`;
    Object.assign(row.insertCell(), { className: "number", textContent: figure });
    row.insertCell().textContent = status.replace("_", " ");
  }
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", () => {
  history.replaceState(null, "", `#${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`);
  choose();
});
section.addEventListener("click", ({ target }) => {
  if (target.dataset.step) {
    show(first + perPage * target.dataset.step);
    section.scrollIntoView();
  } else if (target.matches(".figures > summary:only-child")) {
    listChecks(target.parentElement);
  }
});
document.addEventListener("click", ({ target }) => {
  if (target.closest("a")?.href === location.href) followAddress();
});
addEventListener("hashchange", followAddress);
followAddress();
