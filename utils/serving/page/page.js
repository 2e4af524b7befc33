/** Sends a dropped picture to the server once, and then filters its detections by the slider. */

import { colourOf, draw } from "./drawing.js";

/**
 * @typedef {import("./drawing.js").Prediction} Prediction
 * @typedef {object} Model
 * @property {string} name
 * @property {string[]} classes
 * @property {import("./drawing.js").Skeletons} keypoints
 * @property {number | "per-class"} min_score
 * @property {Record<string, number>} class_min_scores
 */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const canvas = /** @type {HTMLCanvasElement} */ (byId("picture"));
const slider = /** @type {HTMLInputElement} */ (byId("threshold"));
const chooser = /** @type {HTMLInputElement} */ (byId("file"));

/** @type {string[]} */
let classes = [];
/** @type {import("./drawing.js").Skeletons} */
let skeletons = {};
/** @type {{picture: ImageBitmap | null, prediction: Prediction} | null} */
let result = null;
/** @type {File | null} The newest picture; an answer about an earlier one is dropped. */
let newest = null;

/**
 * Return the server's answer, or throw the cause of its refusal.
 * @param {string} path
 * @param {RequestInit} [request]
 */
async function ask(path, request) {
  const answer = await fetch(path, request).catch(() => {
    throw new Error("the server does not answer");
  });
  if (answer.ok) return answer.json();
  const refusal = await answer.json().catch(() => null); // a balancer's is no JSON
  throw new Error(refusal?.detail ?? `the server answers with status ${answer.status}`);
}

/**
 * @param {string} text
 * @param {boolean} [failed]
 */
function say(text, failed = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("failed", failed);
}

function show() {
  const threshold = slider.valueAsNumber;
  const detections = result?.prediction.detections.filter((one) => one.score >= threshold) ?? [];
  byId("shown").textContent = threshold.toFixed(2);
  byId("invitation").hidden = result !== null;
  canvas.hidden = result === null;
  if (result)
    draw(canvas, result.picture, { ...result.prediction, detections }, classes, skeletons);
  const rows = classes.flatMap((name, index) => {
    const count = detections.filter((one) => one.label === name).length;
    return count ? [countRow(name, colourOf(index), count)] : [];
  });
  const nothing = document.createElement("li");
  nothing.textContent = "Nothing reaches this threshold.";
  byId("counts").replaceChildren(...(result && !rows.length ? [nothing] : rows));
}

/**
 * @param {string} name
 * @param {string} colour
 * @param {number} count
 */
function countRow(name, colour, count) {
  const row = document.createElement("li");
  const swatch = document.createElement("i");
  const number = document.createElement("b");
  swatch.style.background = colour;
  number.textContent = String(count);
  row.append(swatch, `${name} `, number);
  return row;
}

/** @param {File | undefined} file */
async function detect(file) {
  if (!file) return;
  newest = file;
  say(`Looking at ${file.name}…`);
  const began = performance.now();
  try {
    const [prediction, picture] = await Promise.all([
      ask(`predict?min_score=${slider.min}`, {
        method: "POST",
        headers: { "Content-Type": "application/octet-stream" },
        body: file,
      }),
      createImageBitmap(file).catch(() => null),
    ]);
    if (file !== newest) return;
    result = { picture, prediction };
    const size = `${prediction.width} × ${prediction.height}`;
    const note = picture ? "" : "\nThis browser cannot show such a file, so its boxes are on grey.";
    say(`${file.name}\n${size}, ${Math.round(performance.now() - began)} ms${note}`);
  } catch (error) {
    if (file !== newest) return;
    result = null;
    say(`${file.name}: ${/** @type {Error} */ (error).message}`, true);
  }
  show();
}

/** @param {Model} model */
function begin(model) {
  classes = model.classes;
  skeletons = model.keypoints;
  byId("name").textContent = model.name;
  document.title = `${model.name} · rexdet`;
  const own = Object.values(model.class_min_scores);
  const threshold = model.min_score === "per-class" ? Math.min(...own) : model.min_score;
  slider.min = String(Math.min(Number(slider.min), threshold));
  slider.value = String(threshold);
  show();
}

byId("choose").addEventListener("click", () => chooser.click());
chooser.addEventListener("change", () => {
  detect(chooser.files?.[0]);
  chooser.value = ""; // so that the same file can be chosen again
});
slider.addEventListener("input", show);
addEventListener("resize", show);
addEventListener("paste", (event) => detect(event.clipboardData?.files[0]));
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  detect(event.dataTransfer?.files[0]);
});
ask("model").then(begin, (error) => say(error.message, true));
