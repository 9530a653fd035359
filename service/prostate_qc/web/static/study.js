// An open study follows its later images and the shadow switch, and says when it may be out of date.
import { follow } from "/static/live.js";

const study = document.getElementById("study");
const sight = () => study.querySelector("[data-seen]").dataset.seen;
const firstSight = sight();

follow(study, new URL(`${location.pathname}/live${location.search}`, location), (isThere) => {
  document.getElementById("silence")?.toggleAttribute("hidden", isThere); // gone once the session has ended
  study.classList.toggle("stale", !isThere);
  if (isThere && sight() !== firstSight) location.reload(); // or the browser would reuse the other sight's images
});
