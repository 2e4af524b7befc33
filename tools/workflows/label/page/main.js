// Puts the page together, and says what each key does.

import { addBars } from "./bars.js";
import { Classes } from "./classes.js";
import { Desk } from "./desk.js";
import { find, part, say } from "./dom.js";
import { Editor } from "./editor.js";
import { addCommands, isForField } from "./keys.js";
import { plain } from "./kinds.js";
import { showProgress } from "./progress.js";
import { Project } from "./project.js";
import { Review } from "./review.js";
import { Saver } from "./saver.js";
import { addKeypointList } from "./skeletons.js";
import { Strip } from "./strip.js";
import { Toolbar } from "./toolbar.js";
import { addTraining } from "./training.js";

/** @import { Point } from "./types.js" */

const TABS = ["progress", "review", "training"];
/** @type {Record<string, Point>} */
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

const project = await Project.open().catch((error) => {
  part("alarm").hidden = false;
  say("alarm-text", error.message);
  throw error;
});
const saver = new Saver();
const editor = new Editor(find("canvas", HTMLCanvasElement), project);
const desk = new Desk(project, editor, saver);
const strip = new Strip(project, desk);
const classes = new Classes(project, editor, desk, saver);
const review = new Review(project, editor, desk, saver);
const toolbar = new Toolbar(editor);
const slider = find("threshold", HTMLInputElement);

addBars(project, editor, desk, saver);
addKeypointList(toolbar.marker, desk, saver);
addTraining(project, saver);
project.addEventListener("change", () => {
  showProgress(project);
  editor.redraw();
});
saver.addEventListener("change", () => saver.isClean && project.refresh());
slider.addEventListener("input", () => thin(0));
for (const tab of TABS) part(`${tab}-tab`).onclick = () => showTab(tab);
addEventListener("keydown", (event) => event.key === " " && !isForField(event) && pan(true));
addEventListener("keyup", (event) => event.key === " " && pan(false));
addEventListener("blur", () => pan(false));

/** @param {boolean} isOn */
function pan(isOn) {
  editor.pointer.isPanning = isOn;
  editor.redraw();
}

/** @param {string} name */
function showTab(name) {
  for (const tab of TABS) {
    part(`${tab}-tab`).ariaSelected = `${tab === name}`;
    part(`${tab}-panel`).hidden = tab !== name;
  }
}

/** @param {number} step of the slider, whose right end shows the most proposals */
function thin(step) {
  slider.valueAsNumber += step;
  editor.threshold = 1 - slider.valueAsNumber;
  editor.redraw();
}

/** Goes on to a varied picture, or along the strip where that is filtered or all was done. */
function moveOn(wasDone = !!desk.sheet?.now.finished) {
  const { next, complete } = project.state.queue;
  if (strip.isPicked || (wasDone && complete && !next.length)) strip.go(1);
  else desk.next();
}

function finish() {
  const wasDone = !!desk.sheet?.now.finished;
  if (editor.tool.isBusy) editor.tool.finish();
  else if (!editor.isBusy && desk.finish()) moveOn(wasDone);
  editor.redraw();
}

/**
 * Returns a command that, while a shape is half drawn, takes back a step of that instead.
 * @param {() => unknown} otherwise
 */
const stepBackOr = (otherwise) => () => {
  if (editor.tool.isBusy) editor.tool.stepBack();
  else otherwise();
  editor.redraw();
};

function makePlain() {
  editor.replace(editor.targets.filter((one) => one.corners || one.outline?.length).map(plain));
}

/** @param {string} key */
function arrow(key) {
  const [x, y] = ARROWS[key.split("+").at(-1) ?? ""] ?? [0, 0];
  const step = key.includes("shift") ? 10 : 1;
  if (editor.selection.length) editor.nudge([x * step, y * step], key.includes("alt"));
  else if (!editor.view.isFitted) editor.view.pan([-80 * x, -80 * y]);
  else if (x) strip.go(x > 0 ? 1 : -1);
  editor.redraw();
}

/** @param {"showsShapes" | "showsCaptions" | "showsCrosshair"} option */
function toggle(option) {
  editor[option] = !editor[option];
  editor.redraw();
}

function fit() {
  editor.view.fit();
  editor.redraw();
}

function focus() {
  if (editor.targets[0]) editor.view.focus(editor.targets[0].box);
  editor.redraw();
}

function backOut() {
  if (desk.isAtEnd) desk.isAtEnd = false;
  else if (review.current && !editor.isBusy && !editor.selection.length) review.leave();
  if (!editor.isBusy) toolbar.leave();
  editor.cancel();
}

function switchTheme() {
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

function toggleKeys() {
  const sheet = find("keys", HTMLDialogElement);
  if (sheet.open) sheet.close();
  else sheet.showModal();
}

function beginReview() {
  showTab("review");
  review.show();
}

function goToTraining() {
  desk.isAtEnd = false;
  editor.redraw();
  showTab("training");
}

/** @param {string} prefix */
const arrows = (prefix) =>
  Object.keys(ARROWS).flatMap((key) => [prefix + key, `${prefix}shift+${key}`]);

// biome-ignore format: a command to a line reads as a table
addCommands({
  Pictures: [
    { text: "Accept all, finish, and go on", keys: ["enter"], name: "finish", run: finish },
    { text: "Go on without finishing", keys: ["s"], name: "skip", run: () => moveOn() },
    { text: "Back to the last picture", keys: ["b"], name: "back", run: () => desk.back() },
    { text: "Previous, next in the strip", keys: ["a", "d"], repeats: true, run: (key) => strip.go(key === "d" ? 1 : -1) },
    { text: "Mark as not finished", keys: ["u"], name: "reopen", run: () => desk.sheet?.reopen() },
    { text: "Find a picture by name", keys: ["/"], run: () => part("filter-text").focus() },
  ],
  Proposals: [
    { text: "Accept this one", keys: ["v"], run: () => desk.sheet?.accept(editor.targets) },
    { text: "Fewer, more", keys: [",", "."], repeats: true, run: (key) => thin(key === "." ? 0.05 : -0.05) },
    { text: "Delete all that are left", keys: ["shift+x"], run: () => desk.sheet?.remove(editor.shapes.filter((shape) => shape.score !== null)) },
    { text: "Show those that came late", keys: ["p"], name: "proposals", run: () => desk.takeProposals() },
  ],
  Review: [
    { text: "Show the first finding", keys: ["r"], name: "review", run: beginReview },
    { text: "Accept it", keys: ["y"], name: "accept-finding", run: () => review.settle(true) },
    { text: "Dismiss it", keys: ["n"], name: "dismiss-finding", run: () => review.settle(false) },
  ],
  Shapes: [
    { text: "Draw upright boxes", keys: ["shift+b"], name: "box", run: () => toolbar.draw("box") },
    { text: "Draw", keys: ["Drag"] },
    { text: "Draw from a grip or the selection", keys: ["shift+drag"] },
    { text: "Select; again for the one beneath", keys: ["Click"] },
    { text: "Add to the selection", keys: ["ctrl+click"] },
    { text: "Select all", keys: ["ctrl+a"], run: () => editor.select(editor.shapes) },
    { text: "Select the previous, next", keys: ["q", "e"], repeats: true, run: (key) => editor.selectNext(key === "e" ? 1 : -1) },
    { text: "Select none, or give up a drag", keys: ["escape"], name: "back-out", run: backOut },
    { text: "Delete the selected or pointed at", keys: ["x", "delete", "backspace"], shown: ["x", "del"], run: stepBackOr(() => desk.sheet?.remove(editor.targets)) },
    { text: "Move by a pixel; with Shift, ten", keys: arrows(""), shown: ["arrows"], repeats: true, run: arrow },
    { text: "Resize likewise", keys: arrows("alt+"), shown: ["alt+arrows"], repeats: true, run: arrow },
    { text: "Copy, paste", keys: ["ctrl+c", "ctrl+v"], run: (key) => (key === "ctrl+c" ? editor.copy() : editor.paste()) },
    { text: "Duplicate", keys: ["ctrl+d"], run: () => editor.paste(editor.targets) },
    { text: "Undo", keys: ["ctrl+z"], name: "undo", repeats: true, run: stepBackOr(() => desk.sheet?.undo()) },
    { text: "Redo", keys: ["ctrl+y", "ctrl+shift+z"], shown: ["ctrl+y"], name: "redo", repeats: true, run: () => desk.sheet?.redo() },
  ],
  Outlines: [
    { text: "Outline the box, by SAM", keys: ["o"], name: "outline", run: () => toolbar.outline() },
    { text: "Then add to it, take from it", keys: ["click", "right+click"] },
    { text: "Draw polygons", keys: ["shift+p"], name: "polygon", run: () => toolbar.draw("polygon") },
    { text: "Close the polygon", keys: ["enter"] },
    { text: "Add a vertex", keys: ["Drag a side"] },
    { text: "Delete a vertex", keys: ["right+click"] },
    { text: "Back to a plain box", keys: ["shift+o"], run: makePlain },
  ],
  "Rotated boxes": [
    { text: "Draw them", keys: ["shift+r"], name: "rotated", run: () => toolbar.draw("rotated") },
    { text: "Turn by a degree", keys: ["<", ">"], repeats: true, run: (key) => editor.turn(key === ">" ? 1 : -1) },
  ],
  Keypoints: [
    { text: "Place them, in their order", keys: ["k"], name: "keypoints", run: () => toolbar.mark() },
    { text: "Place a hidden one", keys: ["shift+click"] },
    { text: "Skip one, or remove one", keys: ["right+click"] },
    { text: "Hidden or visible", keys: ["j"], run: () => editor.toggleHidden() },
  ],
  Classes: [
    { text: "For new and selected boxes", keys: [..."1234567890"], shown: ["1 … 0"], run: (key) => classes.choose((Number(key) + 9) % 10) },
    { text: "Previous, next", keys: ["[", "]"], repeats: true, run: (key) => classes.chooseNext(key === "]" ? 1 : -1) },
    { text: "Find or add one", keys: ["c"], run: () => part("new-class").focus() },
    { text: "Rename", keys: ["f2"], run: () => classes.beginRenaming() },
  ],
  View: [
    { text: "Zoom", keys: ["+", "=", "-"], shown: ["wheel", "+", "−"], repeats: true, run: (key) => editor.zoom(key === "-" ? 0.8 : 1.25) },
    { text: "Pan", keys: ["space+drag", "right+drag"] },
    { text: "Fit the picture", keys: ["f"], name: "fit", run: fit },
    { text: "Zoom to the box", keys: ["z"], run: focus },
    { text: "Hide the boxes", keys: ["h"], name: "hide", run: () => toggle("showsShapes") },
    { text: "Hide their names", keys: ["l"], run: () => toggle("showsCaptions") },
    { text: "Hide the crosshair", keys: ["g"], run: () => toggle("showsCrosshair") },
    { text: "Light or dark", keys: ["m"], name: "theme", run: switchTheme },
    { text: "Training", keys: ["t"], name: "training", run: goToTraining },
    { text: "This sheet", keys: ["?"], name: "keys", run: toggleKeys },
  ],
});

if (project.state.review.running || project.state.review.count) showTab("review");
thin(0);
project.dispatchEvent(new Event("change"));
await desk.begin();
