// The study view's panes. All slices are loaded at once, so moving through them waits for nothing.
import { checkSession, pause, problemIn } from "/static/forms.js";
import { Pane, svg } from "/static/viewer-pane.js";

const FLICKER_MS = 450; // slower than three flashes a second
const RETRY_MS = 3000;
const ZOOM_STEP = 0.25;
const MEASURED = { warp: "Warp", grad_cam: "Grad-CAM", unwarped: "Unwarped" };
const OVER_T2 = { warp: "Local warp (mm)", grad_cam: "Grad-CAM" };

class ScanViewer extends HTMLElement {
  #life = new AbortController();
  #flipped = false;
  #pan = [0, 0];

  async connectedCallback() {
    const message = this.querySelector("#viewer-message");
    while (this.isConnected && !this.stack) {
      const response = await fetch(`${this.dataset.address}/slices`).then(checkSession, () => null);
      if (response?.ok) this.stack = await response.json();
      else message.textContent = response ? await problemIn(response) : "The service is unreachable.";
      if (response?.status >= 400 && response.status < 500) return;
      if (!this.stack) await pause(RETRY_MS);
    }
    if (!this.isConnected) return;
    this.#setUp();
    this.#listen();
    this.querySelector("#viewer").hidden = false;
    message.hidden = true;
  }

  disconnectedCallback() {
    this.#life.abort();
  }

  #control = (name) => this.querySelector(`[name=${name}]`);
  #chosen = (name) => this.querySelector(`[name=${name}]:checked`)?.value;

  #setUp() {
    const { titles, slices, has_maps: hasMaps, worst_layer: worstLayer, marks } = this.stack;
    const short = (layer) => [layer, titles[layer].split(",")[0] + (titles[layer].includes(",") ? " calc." : "")];
    const bValue = (layer) => Number(titles[layer].match(/\d+/) ?? Infinity);
    const elsewhere = ["t2", "unwarped", ...(worstLayer === "adc" ? [] : ["adc"])];
    const images = Object.keys(titles).filter((layer) => !elsewhere.includes(layer));
    const distinct = images.filter((layer) => images.find((other) => titles[other] === titles[layer]) === layer);
    this.#offer("dwi", distinct.sort((one, other) => bValue(one) - bValue(other)).map(short), worstLayer);
    const extras = [...(titles.adc ? [short("adc")] : []), ...(hasMaps ? Object.entries(MEASURED) : [])];
    this.#offer("extra", extras, marks.some((mark) => mark.slice === this.stack.worst) ? "adc" : "warp");
    this.panes = Object.fromEntries(
      [...this.querySelectorAll(".pane")].map((pane) => [pane.id.slice(5), new Pane(pane, this, () => this.#draw())]),
    );
    const profile = this.querySelector("#profile");
    profile.setAttribute("viewBox", `0 0 ${slices.length - 1} 1`);
    slices.forEach(({ warp_mm: warp }, index) => {
      const isMarked = marks.some((mark) => mark.slice === index);
      const height = isMarked ? 1 : Math.min(warp / this.dataset.fullMm, 1);
      profile.append(svg("rect", { x: index - 0.15, width: 0.3, y: 1 - height, height, class: isMarked ? "marked" : "" }));
    });
    this.#control("slice").max = slices.length - 1;
    this.#control("slice").value = this.stack.worst;
    this.#reset();
  }

  #offer(name, options, chosen) {
    const choices = this.querySelector(`#choices-${name}`);
    if (!options.length) return choices?.parentElement.remove();
    for (const [at, [value, words]] of options.entries()) {
      const input = Object.assign(document.createElement("input"), { type: "radio", name, value });
      choices.appendChild(document.createElement("label")).append(input, words);
      input.checked = at === 0 || value === chosen;
    }
  }

  #listen() {
    const { signal } = this.#life;
    this.addEventListener("input", () => this.#draw());
    this.#control("reset").addEventListener("click", () => this.#reset());
    document.addEventListener("keydown", (event) => this.#onKey(event), { signal });
    document.addEventListener("click", ({ target }) => this.#show(target.dataset.mark), { signal });
    for (const section of this.querySelectorAll(".section")) {
      section.addEventListener("contextmenu", (event) => event.preventDefault());
      section.addEventListener("pointermove", (event) => this.#onDrag(event, section.clientWidth));
      section.addEventListener("wheel", (event) => {
        event.preventDefault();
        if (event.ctrlKey) this.#nudge("zoom", -Math.sign(event.deltaY) * ZOOM_STEP);
        else this.#nudge("slice", Math.sign(event.deltaY));
      });
    }
    const flicker = setInterval(() => {
      this.#flipped = !this.#flipped;
      if (this.#control("flicker")?.checked) this.#draw();
    }, FLICKER_MS);
    signal.addEventListener("abort", () => clearInterval(flicker));
  }

  // The arrows change slices wherever the focus is, so the space bar moves through a group of choices instead.
  #onKey(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.altKey || event.metaKey) return;
    if (!this.contains(target) && target.matches("input, select, textarea")) return;
    const upDown = this.matches(":hover, :focus-within") ? { ArrowUp: 1, ArrowDown: -1 } : {};
    const slices = { ArrowLeft: -1, ArrowRight: 1, ...upDown }[key];
    const zoom = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": -ZOOM_STEP }[key];
    if (slices) this.#nudge("slice", slices);
    else if (zoom) this.#nudge("zoom", zoom);
    else if (key === " " && target.type === "radio") {
      const next = (target.parentElement.nextElementSibling ?? target.closest(".choices")).querySelector("input");
      next.focus();
      next.click();
    } else return;
    event.preventDefault();
  }

  // The left button pans, and the right one sets the window, as on a console.
  #onDrag({ buttons, movementX, movementY }, widthPx) {
    const [x, y] = [movementX / widthPx, movementY / widthPx];
    if (buttons === 1) {
      const side = this.stack.side_px / this.#control("zoom").value;
      this.#pan = [this.#pan[0] - x * side, this.#pan[1] - y * side];
      this.#draw();
    } else if (buttons === 2) {
      this.#nudge("contrast", 3 * x);
      this.#nudge("brightness", -y);
    }
  }

  #nudge(name, by) {
    this.#control(name).value = this.#control(name).valueAsNumber + by;
    this.#draw();
  }

  #reset() {
    const { side_px: whole, close_px: close, marks, worst } = this.stack;
    const rings = marks.filter((mark) => mark.slice === worst && mark.radius_px !== null);
    const reaches = rings.flatMap((mark) => mark.centre_px.map((at) => Math.abs(at - whole / 2) + mark.radius_px));
    this.#control("zoom").value = whole / Math.max(close, ...reaches.map((reach) => 2.1 * reach));
    this.#control("brightness").value = this.#control("contrast").value = 0;
    this.#pan = [0, 0];
    this.#draw();
  }

  #show(code) {
    const mark = this.stack.marks.find((each) => each.code === code);
    if (!mark) return;
    this.#control("slice").value = mark.slice;
    this.querySelector(`[type=radio][value="${mark.layer}"]`)?.click();
    this.#draw();
    this.scrollIntoView({ block: "center" });
  }

  #draw() {
    const { titles, slices, side_px: whole, marks } = this.stack;
    const [index, zoom, brightness, contrast] = ["slice", "zoom", "brightness", "contrast"].map(
      (name) => this.#control(name).valueAsNumber,
    );
    const side = whole / zoom;
    const spare = (whole - side) / 2;
    this.#pan = this.#pan.map((by) => Math.max(-spare, Math.min(spare, by)));
    for (const channel of this.querySelectorAll("#window [type]")) {
      channel.setAttribute("slope", 2 ** contrast);
      channel.setAttribute("intercept", 0.5 + 2 ** contrast * (brightness - 0.5));
    }
    const isMarked = this.#control("outlines")?.checked;
    const view = { index, isMarked, isWindowed: brightness || contrast, box: [...this.#pan.map((by) => spare + by), side, side] };
    const [dwi, extra] = [this.#chosen("dwi"), this.#chosen("extra")];
    const first = this.#control("flicker")?.checked && this.#flipped ? dwi : "t2";
    this.panes.t2.draw(view, first, titles[first], ["t2", "dwi"]);
    this.panes.dwi?.draw(view, dwi, titles[dwi], ["t2", "dwi"]);
    if (extra) {
      if (extra in OVER_T2) this.panes.extra.draw(view, "t2", OVER_T2[extra], extra === "warp" ? [] : ["t2"], extra);
      else this.panes.extra.draw(view, extra, titles[extra], extra === "unwarped" ? ["t2"] : []);
      this.querySelector("#colour-bar").classList.toggle("off", extra !== "warp");
      this.querySelector("#caveat").hidden = extra !== "unwarped";
    }
    const { warp_mm: warp, numbers } = slices[index];
    this.querySelector("#slice-caption").textContent = [
      numbers.t2 === null ? `Slice ${index + 1} from the feet` : `Image ${numbers.t2} of the T2`,
      ...(warp === null ? [] : [`warp ${warp.toFixed(1)} mm`]),
      ...(marks.some((mark) => mark.slice === index) ? ["found here"] : []),
    ].join(" · ");
    this.querySelectorAll("#profile rect").forEach((bar, at) => bar.classList.toggle("here", at === index));
  }
}

customElements.define("scan-viewer", ScanViewer);
