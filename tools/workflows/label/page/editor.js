// The canvas: the open picture, what is selected in it, and the edits that keys and tools make.

import { toast } from "./dom.js";
import { area, clamp, isInBox, middle } from "./geometry.js";
import { withKeypoint } from "./keypoints.js";
import { kindOf, moved } from "./kinds.js";
import { Painter } from "./painter.js";
import { DRAG, Pointer } from "./pointer.js";
import { turned } from "./rotated.js";
import { drawScene } from "./scene.js";
import { keyed } from "./sheet.js";
import { Tool } from "./tool.js";
import { View } from "./view.js";

/** @import { Place, Point, Shape } from "./types.js" */
/** @import { Pixels } from "./pixels.js" */
/** @import { Project } from "./project.js" */
/** @import { Sheet } from "./sheet.js" */

/** Sends `change` when its selection or its view has changed, and `classless` for want of one. */
export class Editor extends EventTarget {
  view = new View();
  /** @type {Sheet | null} */
  sheet = null;
  /** @type {Tool} */
  tool = new Tool(this);
  /** @type {string | null} the class of new shapes */
  label = null;
  threshold = 0.5;
  showsShapes = true;
  showsCaptions = true;
  showsCrosshair = true;
  /** @type {{doubted: Place, suggested: Place | null} | null} */
  spotlight = null;
  /** @type {Pixels | null} */
  #pixels = null;
  /** @type {Set<number>} */
  #selected = new Set();
  /** @type {Shape[]} */
  #clipboard = [];
  #frame = 0;
  #canvas;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Project} project
   */
  constructor(canvas, project) {
    super();
    this.#canvas = canvas;
    this.project = project;
    this.pointer = new Pointer(canvas, this);
    new ResizeObserver(() => {
      this.#measure();
      this.#draw();
    }).observe(canvas);
  }

  /**
   * Shows a picture, or none. The same picture keeps its zoom.
   * @param {Sheet | null} sheet
   * @param {Pixels | null} pixels
   */
  show(sheet, pixels) {
    const isSame = sheet?.id === this.sheet?.id;
    if (!isSame) this.tool.finish(); // a stray key must not cost a polygon
    this.sheet = sheet;
    this.#pixels = pixels;
    this.pointer.gesture = null;
    this.#selected.clear();
    if (sheet && !isSame) {
      this.view.picture = [sheet.width, sheet.height];
      this.view.isFitted = true;
      this.#measure();
    }
    this.redraw();
  }

  get shapes() {
    return this.showsShapes ? (this.sheet?.visible(this.threshold) ?? []) : [];
  }

  get selection() {
    return this.shapes.filter((shape) => this.isSelected(shape));
  }

  /** The selected shape, if there is just one. */
  get single() {
    return this.#selected.size === 1 ? this.selection[0] : undefined;
  }

  /** What a key acts on: the selection, or else the shape under the pointer. */
  get targets() {
    const { hovered } = this.pointer;
    return this.selection.length || !hovered ? this.selection : [hovered];
  }

  get isBusy() {
    return this.pointer.gesture !== null || this.tool.isBusy;
  }

  /** @param {Shape} shape */
  isSelected(shape) {
    return this.#selected.has(shape.key);
  }

  /** @param {Shape[]} shapes */
  select(shapes) {
    this.#selected = new Set(shapes.map((shape) => shape.key));
    this.redraw();
  }

  /**
   * Selects the next shape from left to right, and brings it into view.
   * @param {number} step
   */
  selectNext(step) {
    const shapes = this.shapes.toSorted((a, b) => a.box[0] - b.box[0]);
    const place = shapes.findIndex((shape) => this.isSelected(shape));
    const next = shapes.at(place < 0 ? Math.min(step, 0) : (place + step) % shapes.length);
    if (next && !this.view.isFitted) this.view.focus(next.box);
    this.select(next ? [next] : []);
  }

  /** Gives up what is being dragged or drawn, or else the selection. */
  cancel() {
    if (!this.isBusy) this.#selected.clear();
    this.pointer.gesture = null;
    this.tool.cancel();
    this.redraw();
  }

  /** @param {Tool} tool */
  useTool(tool) {
    if (tool !== this.tool) this.tool.finish();
    this.tool = tool;
    this.redraw();
  }

  /** @param {string} label for new shapes, and for the selected ones */
  useClass(label) {
    this.label = label;
    const others = this.selection.filter((shape) => shape.label !== label);
    this.replace(others.map((shape) => this.reclassed(shape, label)));
    this.redraw();
  }

  /** @type {(shape: Shape, label: string) => Shape} with the keypoints that the new class has */
  reclassed(shape, label) {
    const { names } = this.project.skeletonOf(label);
    const keypoints = shape.keypoints?.filter(({ name }) => names.includes(name));
    if (keypoints?.length !== shape.keypoints?.length) {
      toast(`The keypoints that ${label} lacks are removed. Undo brings them back.`);
    }
    return { ...shape, label, keypoints };
  }

  /** @type {(geometry: Pick<Shape, "box" | "outline" | "corners">) => Shape} */
  newShape(geometry) {
    return keyed({ ...geometry, label: this.label ?? "", score: null });
  }

  /**
   * Adds a shape that has been drawn, unless it is a slip of the hand. Tells whether it did.
   * @param {Shape} shape
   */
  add(shape) {
    const { box } = shape;
    const centre = middle([box[0], box[1]], [box[2], box[3]]);
    const isTiny = Math.min(...kindOf(shape).size(shape)) < Math.min(1, DRAG / this.view.scale);
    if (isTiny || !isInBox([0, 0, ...this.view.picture], centre, 0)) return false;
    this.#selected.clear();
    this.showsShapes = true;
    if (this.label) this.sheet?.add([shape]);
    else this.dispatchEvent(new Event("classless"));
    return !!this.label;
  }

  /**
   * Keeps edited shapes, unless one of them has lost its area.
   * @param {Shape[]} edited
   * @param {string} [step] as `Sheet.replace` takes it
   */
  replace(edited, step) {
    if (edited.every((shape) => area(shape.box) > 0)) this.sheet?.replace(edited, step);
  }

  /**
   * Returns shapes moved together, no further out than the picture's edge.
   * @param {Shape[]} shapes
   * @param {Point} by
   */
  moved(shapes, [dx, dy]) {
    const [width, height] = this.view.picture;
    for (const { box, corners } of shapes) {
      const [x, y] = middle([box[0], box[1]], [box[2], box[3]]);
      const [x1, y1, x2, y2] = corners ? [x, y, x, y] : box; // a rotated box may hang over it
      dx = clamp(dx, Math.min(-x1, 0), Math.max(width - x2, 0));
      dy = clamp(dy, Math.min(-y1, 0), Math.max(height - y2, 0));
    }
    return shapes.map((shape) => moved(shape, [dx, dy]));
  }

  /**
   * Moves the selection, or with `resizes` its last corner, by pixels of the picture.
   * @param {Point} by
   * @param {boolean} resizes
   */
  nudge(by, resizes) {
    const { selection, view } = this;
    const resized = (/** @type {Shape} */ shape) => kindOf(shape).resized(shape, by, view.picture);
    const edited = resizes ? selection.map(resized) : this.moved(selection, by);
    this.replace(edited, `nudge ${[...this.#selected]}`);
  }

  /** @param {number} degrees clockwise. An upright box becomes a rotated one; an outline stays. */
  turn(degrees) {
    const boxes = this.targets.filter((shape) => shape.corners || !shape.outline?.length);
    const edited = boxes.map((shape) => turned(shape, (degrees * Math.PI) / 180));
    this.replace(edited, `turn ${boxes.map((shape) => shape.key)}`);
  }

  /** Marks the keypoint under the pointer as hidden, or as visible again. */
  toggleHidden() {
    const { keypoint } = this.pointer;
    if (!keypoint) return;
    const { shape, point } = keypoint;
    this.replace([withKeypoint(shape, { ...point, hidden: !point.hidden })]);
  }

  copy() {
    if (this.targets.length) this.#clipboard = this.targets;
  }

  /**
   * Adds copies of shapes, beside their originals if those are in this picture.
   * @param {Shape[]} originals
   */
  paste(originals = this.#clipboard) {
    const shift = this.shapes.some((shape) => originals.includes(shape)) ? 12 / this.view.scale : 0;
    const [width, height] = this.view.picture;
    const fitting = originals
      .filter(({ box }) => shift || (box[2] <= width && box[3] <= height))
      .map((shape) => keyed({ ...shape, score: null, ignored: null, entries: [] }));
    if (!fitting.length) return;
    const copies = this.moved(fitting, [shift, shift]);
    this.sheet?.add(copies);
    this.select(copies);
  }

  /** @param {number} factor */
  zoom(factor) {
    this.view.zoom(factor, this.pointer.place ?? undefined);
    this.redraw();
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #measure() {
    const { width, height } = this.#canvas.getBoundingClientRect();
    this.view.resize([width, height]);
  }

  #draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const canvas = this.#canvas;
    const [width, height] = this.view.screen;
    const [across, down] = [
      Math.round(width * devicePixelRatio),
      Math.round(height * devicePixelRatio),
    ];
    if (canvas.width !== across || canvas.height !== down) {
      Object.assign(canvas, { width: across, height: down });
    }
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.setTransform(across / width, 0, 0, down / height, 0, 0);
    context.clearRect(0, 0, width, height);
    this.#pixels?.draw(context, this.view, () => this.redraw());
    canvas.style.cursor = this.pointer.cursor;
    drawScene(this, new Painter(context, this.view, this.project));
    this.dispatchEvent(new Event("change"));
  }
}
