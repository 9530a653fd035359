// Keeps a part of the page current by long polling, and changes only what differs. pages/live.py answers.
import { checkSession, pause, showLocalTimes } from "/static/forms.js";

const SILENCE_MS = 9000; // the service answers at least every four seconds
const RETRY_MS = 1000;
const WHOLE = "picture, img, form, [data-key]"; // an old picture must not linger while the new one loads

function patchChildren(old, next) {
  const wanted = [...next.childNodes];
  if (old.childNodes.length !== wanted.length) return old.replaceChildren(...wanted);
  [...old.childNodes].forEach((child, at) => patch(child, wanted[at]));
}

function patch(old, next) {
  if (old.isEqualNode(next) || (next.dataset?.key && old.dataset?.key === next.dataset.key)) return;
  if (old.nodeName !== next.nodeName || !(old instanceof Element) || old.matches(WHOLE)) return old.replaceWith(next);
  for (const { name } of [...old.attributes]) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patchChildren(old, next);
}

// Fill `element` from `address` for as long as the page is open. `onContact` learns whether the service answers.
export async function follow(element, address, onContact) {
  let seen = element.dataset.version ?? "";
  let heardAt = Date.now();
  let request;

  function loseContact() {
    seen = "";
    onContact(false);
  }

  async function poll() {
    const own = (request = new AbortController());
    setTimeout(() => own.abort(), SILENCE_MS);
    address.searchParams.set("seen", seen);
    const response = checkSession(await fetch(address, { signal: own.signal }));
    if (response.status === 404) {
      element.replaceChildren(); // it was erased, which the reloaded page says
      location.reload();
    }
    if (!response.ok) throw new Error(response.statusText);
    if (response.status === 200) {
      const next = document.createElement("template");
      next.innerHTML = await response.text();
      showLocalTimes(next.content);
      patchChildren(element, next.content);
      seen = response.headers.get("Board-Version");
    }
    heardAt = Date.now();
    onContact(!!seen);
  }

  // This goes by the clock, so that it also notices at once that a tablet has been asleep.
  setInterval(() => Date.now() - heardAt > SILENCE_MS && loseContact(), 500);
  document.addEventListener("saved", (event) => {
    event.preventDefault();
    request.abort();
  });
  while (true) {
    try {
      await poll();
    } catch {
      if (request.signal.aborted) continue;
      loseContact();
      await pause(RETRY_MS);
    }
  }
}
