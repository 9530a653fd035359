// The administration page. It is never reloaded: that would drop ticks not yet saved, and a new token's secret.
import { checkSession, problemIn, showLocalTimes } from "./forms.js";

const HEADERS = { "X-Requested-With": "prostate-qc", "Content-Type": "application/json" };

async function call(method, path, fields) {
  const inBody = fields && method !== "DELETE";
  const address = fields && !inBody ? `${path}?${new URLSearchParams(fields)}` : path;
  const body = inBody ? JSON.stringify(fields) : undefined;
  const response = await fetch(address, { method, headers: HEADERS, body }).catch(() => {
    throw new Error("The service is unreachable.");
  });
  checkSession(response);
  if (!response.ok) throw Object.assign(new Error(await problemIn(response)), { status: response.status });
  return response;
}

// Replace one part with the server's present version of it; a new scanner's goes before `sibling`.
async function redraw(id, answer = call("GET", "/administration"), sibling = null) {
  const page = new DOMParser().parseFromString(await (await answer).text(), "text/html");
  const [fresh, old] = [page.getElementById(id), document.getElementById(id)];
  showLocalTimes(fresh);
  old ? old.replaceWith(fresh) : sibling.before(fresh);
  return fresh;
}

function say(form, text, kind = "done") {
  Object.assign(form.querySelector("output"), { value: text, className: kind });
}

const fieldsOf = (form) => Object.fromEntries(new FormData(form));
const scannerPath = (name) => `/api/v1/scanners/${encodeURIComponent(name)}`;

async function act(form) {
  if (form.dataset.question && !confirm(form.dataset.question)) return;
  await call(...form.dataset.act.split(" "), fieldsOf(form));
  await redraw(form.closest("[data-part]").id);
}

// Only what was touched is sent, with the revision that the page saw: the service refuses a stale one.
async function saveScanner(form) {
  const touched = new Set([...form.elements].filter((box) => box.checked !== box.defaultChecked).map((box) => box.name));
  if (!touched.size) return say(form, "There is nothing new to save.");
  const change = { revision: Number(form.dataset.revision) };
  if (touched.has("shadow")) change.shadow = form.elements.shadow.checked;
  if (touched.has("remedies")) change.remedies = new FormData(form).getAll("remedies");
  try {
    await call("PATCH", scannerPath(form.dataset.scanner), change);
    say(await redraw(form.id), "Saved.");
  } catch (error) {
    if (error.status !== 409) throw error;
    say(await redraw(form.id), "Not saved: this scanner was changed meanwhile. This is how it stands now.", "");
  }
}

async function addScanner(form) {
  const name = form.elements.scanner.value.trim();
  await call("PATCH", scannerPath(name), { shadow: true });
  form.reset();
  say(await redraw(`scanner-${name}`, undefined, form), "It is in shadow mode.");
}

async function createToken(form) {
  const { name, token } = await (await call("POST", "/api/v1/tokens", fieldsOf(form))).json();
  form.reset();
  const note = document.createElement("p");
  note.append(`Copy the token of ${name} now, since it is not shown again:`);
  note.appendChild(document.createElement("code")).textContent = token;
  document.getElementById("secrets").append(note);
  await redraw("tokens");
}

const findPatients = (form) => redraw("patients", call("POST", "/administration/patients", fieldsOf(form)));

async function erase(form) {
  const studies = new FormData(form).getAll("studies");
  if (!studies.length) return say(form, "Tick at least one study.", "");
  const which = `${studies.length} ${studies.length === 1 ? "study" : "studies"} of ${form.dataset.erase}`;
  if (!confirm(`Erase ${which} for good?`)) return;
  const { purged } = await (await call("POST", "/api/v1/erasures", { studies })).json();
  for (const box of form.querySelectorAll(":checked")) box.closest("label").remove();
  form.querySelector("button").hidden = !form.querySelector("input");
  const held = " But another program, such as a backup, still holds the old data on the disk. It is cleared afterwards.";
  say(form, `Erased ${which}.${purged ? "" : held}`, purged ? "done" : "");
}

const HANDLERS = {
  "[data-act]": act,
  "[data-scanner]": saveScanner,
  "#new-scanner": addScanner,
  "#new-token": createToken,
  "#find-patients": findPatients,
  "[data-erase]": erase,
};

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const handler = Object.entries(HANDLERS).find(([selector]) => form.matches(selector))?.[1];
  if (!handler) return;
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  say(form, "");
  try {
    await handler(form);
  } catch (error) {
    say(form, error.message, "");
  } finally {
    form.ariaBusy = "false";
  }
});
