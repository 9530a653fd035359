// One square of the viewer. Each layer is one tall picture of all slices, moved behind it.
const RETRY_MS = 5000;

export function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export class Pane {
  #states = new Map(); // of each layer: what its caption adds until it has loaded

  constructor(element, { stack, dataset }, redraw) {
    Object.assign(this, { element, stack, address: dataset.address, redraw });
  }

  #find = (selector) => this.element.querySelector(selector);

  #add(layer, isGrey) {
    const { side_px: width, slices } = this.stack;
    const href = `${this.address}/layers/${layer}.png`;
    const image = svg("image", { href, width, height: width * slices.length, "data-layer": layer });
    const settle = (state) => {
      this.#states.set(layer, state);
      this.redraw();
    };
    this.#states.set(layer, ": loading…");
    image.addEventListener("load", () => settle(""));
    image.addEventListener("error", () => {
      settle(": not available");
      setTimeout(() => image.remove() ?? this.#states.delete(layer), RETRY_MS); // the next drawing asks again
    });
    this.#find(".layers")[isGrey ? "prepend" : "append"](image);
  }

  // Show the grey `layer`, and a transparent `tint` over it. `outlined` names the glands to outline.
  draw({ index, box, isMarked, isWindowed }, layer, caption, outlined, tint) {
    const { side_px: side, pixel_mm: pixelMm, slices, marks } = this.stack;
    for (const each of tint ? [layer, tint] : [layer]) if (!this.#states.has(each)) this.#add(each, each === layer);
    for (const image of this.#find(".layers").children) {
      image.classList.toggle("off", ![layer, tint].includes(image.dataset.layer));
      image.classList.toggle("windowed", Boolean(isWindowed) && image.dataset.layer === layer);
    }
    this.#find(".section").setAttribute("viewBox", box.join(" "));
    this.#find(".layers").setAttribute("transform", `translate(0 ${-index * side})`);
    for (const gland of ["t2", "dwi"]) {
      this.#find(`.outline.${gland}`).setAttribute("d", isMarked && outlined.includes(gland) ? slices[index][`${gland}_outline`] : "");
    }
    const here = marks.filter((mark) => isMarked && !tint && mark.slice === index && mark.layer === layer);
    const rings = here.filter((mark) => mark.radius_px !== null);
    this.#find(".found").replaceChildren(...rings.map(({ centre_px: [cx, cy], radius_px: r }) => svg("circle", { cx, cy, r })));
    this.element.classList.toggle("whole", here.length > rings.length);

    const fieldMm = box[2] * pixelMm;
    const barMm = fieldMm > 60 ? 20 : 5;
    this.#find(".scale").setAttribute("width", (100 * barMm) / fieldMm);
    this.#find(".start").textContent = `${barMm} mm`;
    this.#find("figcaption").textContent = caption + this.#states.get(tint ?? layer);
    const number = tint ? null : slices[index].numbers[layer];
    this.#find(".image-number").textContent = number === null ? "" : `Image ${number}`;
  }
}
