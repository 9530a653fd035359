// The study view's three panes. All slices are loaded at once, so moving through them waits for nothing.
import { problemIn } from "/static/forms.js";

const FLICKER_MS = 450; // slower than three flashes a second

const viewer = document.getElementById("viewer");
const message = document.getElementById("viewer-message");
const { address, scaleMm, fullMm } = viewer.dataset;
const control = (name) => viewer.querySelector(`[name=${name}]`);
const chosen = (name) => viewer.querySelector(`[name=${name}]:checked`).value;
const slider = control("slice");
const loadState = new Map(); // of each layer: "loading", "loaded" or "failed"
let stack;
let flipped = false;

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function addLayer(group, layer) {
  const size = { width: stack.side_px, height: stack.side_px * stack.slices.length };
  const image = svg("image", { href: `${address}/layers/${layer}.png`, "data-layer": layer, ...size });
  if (!loadState.has(layer)) loadState.set(layer, "loading");
  for (const [event, state] of Object.entries({ load: "loaded", error: "failed" })) {
    image.addEventListener(event, () => {
      loadState.set(layer, state);
      draw();
    });
  }
  group.append(image);
}

function drawPane(name, layers, caption, outlined) {
  const pane = document.getElementById(`pane-${name}`);
  const group = pane.querySelector(".layers");
  for (const layer of layers) if (!group.querySelector(`[data-layer=${layer}]`)) addLayer(group, layer);
  for (const image of group.children) image.classList.toggle("off", !layers.includes(image.dataset.layer));
  group.setAttribute("transform", `translate(0 ${-slider.value * stack.side_px})`);
  for (const gland of ["t2", "dwi"]) {
    const shown = control("outlines").checked && outlined.includes(gland);
    pane.querySelector(`.outline.${gland}`).setAttribute("d", shown ? stack.slices[slider.value][`${gland}_outline`] : "");
  }
  const state = { loading: ": loading…", failed: ": not available", loaded: "" }[loadState.get(layers.at(-1))];
  pane.querySelector("figcaption").textContent = caption + state;
}

function draw() {
  const diffusion = chosen("diffusion");
  const extra = chosen("extra");
  const dwiCaption = `DWI (${diffusion === "dwi" ? stack.images_used : `b=${stack.high_b}`})`;
  const showsDwi = control("flicker").checked && flipped;
  drawPane("t2", [showsDwi ? diffusion : "t2"], showsDwi ? dwiCaption : "T2", ["t2", "dwi"]);
  drawPane("dwi", [diffusion], dwiCaption, ["t2", "dwi"]);
  if (stack.has_maps) {
    const caption = { warp: "Local warp (mm)", grad_cam: "Grad-CAM", unwarped: "DWI, unwarped" }[extra];
    drawPane("extra", extra === "unwarped" ? [extra] : ["t2", extra], caption, extra === "warp" ? [] : ["t2"]);
    document.getElementById("colour-bar").classList.toggle("off", extra !== "warp");
    document.getElementById("caveat").hidden = extra !== "unwarped";
  }
  const index = slider.valueAsNumber;
  const warp = stack.slices[index].warp_mm;
  document.getElementById("slice-caption").textContent = [
    `Slice ${index + 1} of ${stack.slices.length}`,
    ...(warp === null ? [] : [`${warp.toFixed(1)} mm`]),
    ...(stack.has_maps && index === stack.worst ? ["worst slice"] : []),
  ].join(" · ");
  viewer.querySelectorAll("#profile rect").forEach((bar, at) => bar.classList.toggle("here", at === index));
}

function step(slices) {
  slider.value = slider.valueAsNumber + slices;
  draw();
}

function setUp() {
  const { side_px: side, slices } = stack;
  for (const section of viewer.querySelectorAll(".section")) {
    section.setAttribute("viewBox", `0 0 ${side} ${side}`);
    section.querySelector(".scale").setAttribute("width", (100 * scaleMm) / (side * stack.pixel_mm));
    section.addEventListener("wheel", (event) => {
      event.preventDefault();
      step(Math.sign(event.deltaY));
    });
  }
  const profile = document.getElementById("profile");
  profile.setAttribute("viewBox", `0 0 ${slices.length - 1} 1`);
  slices.forEach(({ warp_mm: warp }, index) => {
    const height = Math.min(warp / fullMm, 1);
    profile.append(svg("rect", { x: index - 0.15, width: 0.3, y: 1 - height, height }));
  });
  slider.max = slices.length - 1;
  slider.value = stack.worst;
  viewer.addEventListener("input", draw);
  setInterval(() => {
    flipped = !flipped;
    if (control("flicker").checked) draw();
  }, FLICKER_MS);
  viewer.classList.toggle("bare", !stack.has_maps);
  viewer.hidden = false;
  message.hidden = true;
  draw();
  slider.focus({ preventScroll: true, focusVisible: false });
}

const response = await fetch(`${address}/slices`).catch(() => null);
if (response?.ok) {
  stack = await response.json();
  setUp();
} else {
  message.textContent = response ? await problemIn(response) : "The service is unreachable.";
}
