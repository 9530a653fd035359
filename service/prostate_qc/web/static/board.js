// Keeps the board current by long polling. Once contact is lost, no verdict stays on the screen.
import { pause } from "/static/forms.js";

const SILENCE_MS = 9000; // the service answers at least every four seconds
const RETRY_MS = 1000;

const board = document.getElementById("board");
const silence = document.getElementById("silence");
let seen = "";
let heardAt = Date.now();
let request;

function show(html) {
  const pictures = new Map([...board.querySelectorAll("img")].map((image) => [image.getAttribute("src"), image]));
  const next = document.createElement("template");
  next.innerHTML = html;
  for (const image of next.content.querySelectorAll("img")) {
    const loaded = pictures.get(image.getAttribute("src"));
    if (loaded?.naturalWidth) image.replaceWith(loaded);
  }
  board.replaceChildren(next.content);
}

function goSilent() {
  seen = "";
  board.replaceChildren();
  silence.hidden = false;
}

async function poll() {
  const query = new URLSearchParams({
    scanner: board.dataset.scanner,
    utc_offset_min: -new Date().getTimezoneOffset(),
    seen,
  });
  const own = (request = new AbortController());
  setTimeout(() => own.abort(), SILENCE_MS);
  const response = await fetch(`/board?${query}`, { signal: own.signal });
  if (response.status === 401) location.reload(); // which leads to the sign-in page
  if (!response.ok) throw new Error(response.statusText);
  if (response.status === 200) {
    show(await response.text());
    seen = response.headers.get("Board-Version");
  }
  heardAt = Date.now();
  silence.hidden = !!seen;
}

// This goes by the clock, so that it also notices at once that a tablet has been asleep.
setInterval(() => Date.now() - heardAt > SILENCE_MS && goSilent(), 500);

document.addEventListener("saved", (event) => {
  event.preventDefault();
  request.abort();
});

while (true) {
  try {
    await poll();
  } catch {
    if (request.signal.aborted) continue;
    goSilent();
    await pause(RETRY_MS);
  }
}
