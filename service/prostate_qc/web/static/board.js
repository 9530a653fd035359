// Once contact is lost, no verdict stays on the board.
import { follow } from "/static/live.js";

const PICTURE_RETRY_MS = 3000;

const board = document.getElementById("board");
const address = new URL("/board", location);
address.searchParams.set("scanner", board.dataset.scanner);

function loadAgain({ target: picture }) {
  setTimeout(() => picture.isConnected && (picture.src = picture.getAttribute("src")), PICTURE_RETRY_MS);
}

board.addEventListener("error", loadAgain, { capture: true });
follow(board, address, (isThere) => {
  document.getElementById("silence")?.toggleAttribute("hidden", isThere); // gone once the session has ended
  if (!isThere) board.replaceChildren();
});
