// Pages change things through the REST API. <form data-api="METHOD /path"> sends its fields as JSON, or as
// multipart if one is a file. data-confirm asks first. On success, data-say shows a sentence with fields of
// the answer in {braces}, data-next goes to another page, and otherwise this one is reloaded.

const SESSION_CHECK_MS = 5000;
let hasEnded = false;

// Pass a response on. If it says that the session has ended, clear the screen at once and go to sign in.
export function checkSession(response) {
  if (response.status === 401 && "signedIn" in document.body.dataset && !hasEnded) {
    hasEnded = true;
    document.querySelector("main").replaceChildren();
    location.replace(`/sign-in?${new URLSearchParams({ next: location.pathname + location.search, ended: true })}`);
  }
  return response;
}

// Turn each <time> into the browser's local time, in ISO order.
export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.textContent = new Date(time.dateTime).toLocaleString("sv-SE").slice(0, 16);
  }
}

export async function problemIn(response) {
  const body = await response.json().catch(() => ({}));
  return body.detail ?? `The service answered with status ${response.status}.`;
}

export const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

function fieldsOf(form, button) {
  const fields = {};
  for (const input of form.elements) {
    if (!input.name || input.disabled || (input.type === "submit" && input !== button)) continue;
    if ("list" in input.dataset) {
      fields[input.name] = [...(fields[input.name] ?? []), ...(input.checked ? [input.value] : [])];
    } else if (input.type === "checkbox") {
      fields[input.name] = input.checked;
    } else if (input.type !== "radio" || input.checked) {
      fields[input.name] = "json" in input.dataset ? JSON.parse(input.value || "null") : input.value;
    }
  }
  return fields;
}

async function send(form, button) {
  const [method, path] = form.dataset.api.split(" ");
  const headers = { "X-Requested-With": "prostate-qc" };
  let body = new FormData(form, button);
  if (!form.querySelector("input[type=file]")) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(fieldsOf(form, button));
  }
  const response = await fetch(path, { method, headers, body }).catch(() => {
    throw new Error("The service is unreachable.");
  });
  if (!checkSession(response).ok) throw new Error(await problemIn(response));
  return response;
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const { api, confirm: question, say, next } = form.dataset;
  if (!api) return;
  event.preventDefault();
  if (form.ariaBusy === "true" || (question && !confirm(question))) return;
  const output = form.querySelector("output") ?? form.appendChild(document.createElement("output"));
  output.value = output.className = "";
  form.ariaBusy = "true";
  try {
    const response = await send(form, event.submitter);
    if (say) {
      const answer = await response.json();
      output.className = "done";
      output.value = say.replace(/{(\w+)}/g, (_, name) => answer[name]);
    } else if (next) {
      hasEnded = true; // signing out is no surprise
      location.assign(next);
    } else if (document.dispatchEvent(new Event("saved", { cancelable: true }))) {
      location.reload();
    }
  } catch (error) {
    output.value = error.message;
  } finally {
    form.ariaBusy = "false";
  }
});

showLocalTimes(document);
if ("signedIn" in document.body.dataset) {
  const ask = () => fetch("/session").then(checkSession, () => {});
  setInterval(ask, SESSION_CHECK_MS);
  document.addEventListener("visibilitychange", () => document.hidden || ask());
}
