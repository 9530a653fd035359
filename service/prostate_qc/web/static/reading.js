// The reading view: one slice of each image side by side, and the keys that move through them and grade.
import { problemIn } from "./forms.js";

const CANVAS_PX = 900;
const LAYERS = ["t2", "adc", "high_b"];
const view = document.querySelector("#reading");
const [slice, zoom, brightness] = ["slice", "zoom", "brightness"].map((id) => document.getElementById(id));
const grades = [...view.querySelectorAll("[aria-keyshortcuts]")];
const centre = { x: 0.5, y: 0.5 };
let panels = [];

async function fetched(path) {
  const response = await fetch(`${view.dataset.address}/${path}?plain=true`);
  if (!response.ok) throw new Error(await problemIn(response));
  return response;
}

// A layer comes as one column of all its slices.
async function panelOf(layer, title) {
  const column = await createImageBitmap(await (await fetched(`layers/${layer}.png`)).blob());
  const [figure, canvas, caption] = ["figure", "canvas", "figcaption"].map((tag) => document.createElement(tag));
  canvas.width = canvas.height = CANVAS_PX;
  canvas.role = "img";
  canvas.ariaLabel = caption.textContent = title;
  figure.append(canvas, caption);
  return { figure, canvas, column };
}

function draw() {
  const share = 1 / zoom.value;
  for (const axis of ["x", "y"]) centre[axis] = Math.min(Math.max(centre[axis], share / 2), 1 - share / 2);
  for (const { canvas, column } of panels) {
    const side = column.width;
    const [left, top] = [centre.x - share / 2, slice.valueAsNumber + centre.y - share / 2];
    const context = canvas.getContext("2d");
    context.imageSmoothingQuality = "high";
    context.drawImage(column, left * side, top * side, share * side, share * side, 0, 0, CANVAS_PX, CANVAS_PX);
    canvas.style.filter = `brightness(${brightness.value})`;
  }
  document.querySelector("#position").textContent = `${slice.valueAsNumber + 1} of ${Number(slice.max) + 1}`;
}

function step(range, steps) {
  range.stepUp(steps);
  draw();
}

const KEYS = {
  ArrowUp: () => step(slice, 1),
  ArrowDown: () => step(slice, -1),
  ArrowRight: () => document.querySelector("#skip").click(),
  ArrowLeft: () => history.back(),
  "+": () => step(zoom, 1),
  "=": () => step(zoom, 1),
  "-": () => step(zoom, -1),
  "]": () => step(brightness, 1),
  "[": () => step(brightness, -1),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const grade = grades.find((button) => button.ariaKeyShortcuts === event.key.toLowerCase());
  if (!grade && !(event.key in KEYS)) return;
  event.preventDefault();
  if (!grade) KEYS[event.key]();
  else if (!event.repeat) grade.click(); // a key that is held must not grade the next scan unseen
});

const images = view.querySelector(".images");
images.addEventListener("wheel", (event) => {
  event.preventDefault();
  step(slice, -Math.sign(event.deltaY));
});
images.addEventListener("pointermove", (event) => {
  if (!event.buttons) return;
  centre.x -= event.movementX / event.target.clientWidth / zoom.value;
  centre.y -= event.movementY / event.target.clientWidth / zoom.value;
  draw();
});
view.addEventListener("input", draw);
window.addEventListener("pageshow", (event) => event.persisted && location.reload());

for (const button of grades) button.disabled = true; // until there is something to grade
try {
  const stack = await (await fetched("slices")).json();
  const layers = LAYERS.filter((layer) => stack.titles[layer]);
  panels = await Promise.all(layers.map((layer) => panelOf(layer, stack.titles[layer])));
  images.append(...panels.map((panel) => panel.figure));
  slice.max = panels[0].column.height / panels[0].column.width - 1;
  slice.value = Math.floor(slice.max / 2);
  draw();
  for (const button of grades) button.disabled = false;
} catch (error) {
  Object.assign(document.querySelector("#trouble"), { hidden: false, textContent: error.message });
}
