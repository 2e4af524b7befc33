// What the pointer is over, and what its presses, drags and wheel do to the open picture.

import { area, clamp, distance, isInBox, isInRings, minus } from "./geometry.js";
import { kindOf } from "./kinds.js";

/** @import { Editor } from "./editor.js" */
/** @import { Grip } from "./kinds.js" */
/** @import { Point, Shape } from "./types.js" */

/**
 * @typedef {object} Drag
 * @property {(at: Point) => Shape[]} follow gives the shapes as they would be if it ended there
 * @property {(shapes: Shape[]) => unknown} drop ends it
 */

/**
 * A press, which ends as a drag or a click. `draft` is set once it has become a drag.
 * @typedef {Drag & {from: Point, cursor: string, click: () => void, draft?: Shape[]}} Gesture
 */

export const REACH = 6; // pixels of the screen within which a grip or a side is hit
export const DRAG = 3; // the pixels that make a press a drag, and that a new shape must span
const ZOOM_SPEED = 0.0018; // for each pixel of the wheel; a pinch sends far smaller numbers
const RIGHT_BUTTON = 2;

export class Pointer {
  /** @type {Point | null} on the screen */
  place = null;
  /** @type {Gesture | null} */
  gesture = null;
  isPanning = false; // while the space bar is down
  #canvas;
  #editor;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Editor} editor
   */
  constructor(canvas, editor) {
    this.#canvas = canvas;
    this.#editor = editor;
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", (event) => this.#release(event));
    canvas.addEventListener("pointercancel", () => editor.cancel());
    canvas.addEventListener("pointerleave", () => {
      this.place = null;
      editor.redraw();
    });
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  }

  /** Where it is in the picture. */
  get at() {
    return this.place && this.#editor.view.toPicture(this.place);
  }

  /** The shapes under it, the smallest first. */
  get under() {
    const { at, reach } = this;
    if (!at) return [];
    return this.#editor.shapes
      .filter((one) => isInBox(one.box, at, reach) && isInRings(kindOf(one).rings(one), at, reach))
      .sort((a, b) => area(a.box) - area(b.box));
  }

  get hovered() {
    return this.#editor.tool.isBusy ? undefined : this.under[0];
  }

  /** The keypoint under it, with its shape. */
  get keypoint() {
    const { at, reach } = this;
    if (!at) return undefined;
    return this.#editor.shapes
      .flatMap((shape) => (shape.keypoints ?? []).map((point) => ({ shape, point })))
      .filter(({ point }) => distance(point.at, at) <= reach)
      .sort((a, b) => distance(a.point.at, at) - distance(b.point.at, at))[0];
  }

  get isOverSelection() {
    return this.under.some((shape) => this.#editor.isSelected(shape));
  }

  /** How near it must be to hit something, in pixels of the picture. */
  get reach() {
    return REACH / this.#editor.view.scale;
  }

  get cursor() {
    if (!this.#editor.sheet) return "default";
    if (this.gesture) return this.gesture.cursor;
    if (this.isPanning) return "grab";
    return this.#grip()?.cursor ?? (this.#wouldMove() ? "move" : "crosshair");
  }

  /**
   * Returns the grip under it. A selected shape has one all along its sides.
   * @returns {Grip | undefined}
   */
  #grip() {
    const { at, reach } = this;
    const hovered = this.keypoint?.shape ?? this.hovered;
    const { selection, tool } = this.#editor;
    if (!at || tool.isBusy) return undefined;
    for (const shape of hovered ? [...selection, hovered] : selection) {
      const [near] = tool
        .grips(shape)
        .filter((grip) => distance(grip.at, at) <= reach)
        .sort((a, b) => distance(a.at, at) - distance(b.at, at));
      const hasEdges = tool.movesShapes && selection.includes(shape);
      const grip = near ?? (hasEdges ? kindOf(shape).edge(shape, at, reach) : undefined);
      if (grip) return grip;
    }
    return undefined;
  }

  #wouldMove() {
    const { tool } = this.#editor;
    return tool.movesShapes && !tool.isBusy && this.isOverSelection;
  }

  /**
   * @param {MouseEvent} event
   * @returns {Point}
   */
  #placeOf(event) {
    const { left, top } = this.#canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** @param {PointerEvent} event */
  #press(event) {
    const editor = this.#editor;
    if (!editor.sheet || this.gesture) return;
    this.#canvas.setPointerCapture(event.pointerId);
    const from = this.#placeOf(event);
    const start = editor.view.toPicture(from); // in the picture, so that zooming meanwhile is safe
    const pans = event.button !== 0 || this.isPanning;
    this.place = from;
    const drag = pans ? this.#panning(start) : this.#editing(start, event.shiftKey);
    const click = () => {
      if (event.button === RIGHT_BUTTON) this.#rightClick(start);
      else if (!pans) this.#click(start, event);
    };
    this.gesture = { ...drag, from, click };
    editor.redraw();
  }

  /**
   * @param {Point} start
   * @returns {Drag & {cursor: string}}
   */
  #panning(start) {
    const { view } = this.#editor;
    const follow = (/** @type {Point} */ at) => {
      view.pan(minus(view.toScreen(at), view.toScreen(start)));
      return [];
    };
    return { cursor: "grabbing", follow, drop() {} };
  }

  /**
   * Returns what a drag does: it pulls a grip, moves the selection, or else is the tool's.
   * @param {Point} start
   * @param {boolean} mustDraw
   * @returns {Drag & {cursor: string}}
   */
  #editing(start, mustDraw) {
    const editor = this.#editor;
    const { selection, view } = editor;
    const drop = (/** @type {Shape[]} */ shapes) => editor.replace(shapes);
    const grip = mustDraw ? undefined : this.#grip();
    if (grip) {
      const follow = (/** @type {Point} */ at) => [grip.pull(minus(at, start), view.picture)];
      return { cursor: grip.cursor, follow, drop };
    }
    if (!mustDraw && this.#wouldMove()) {
      return { cursor: "move", follow: (at) => editor.moved(selection, minus(at, start)), drop };
    }
    return { cursor: "crosshair", ...editor.tool.drag(start) };
  }

  /**
   * Selects the smallest shape under it, and at each further click the next larger.
   * @param {Point} at
   * @param {PointerEvent} event
   */
  #click(at, { ctrlKey, metaKey, shiftKey }) {
    const editor = this.#editor;
    const isForTool = editor.tool.isBusy || !(ctrlKey || metaKey);
    if (isForTool && editor.tool.click(at, shiftKey ? "shift" : "plain")) return;
    const { under } = this;
    const { selection } = editor;
    if (ctrlKey || metaKey || shiftKey) {
      const others = selection.filter((shape) => shape !== under[0]);
      editor.select(others.length < selection.length ? others : [...others, ...under.slice(0, 1)]);
      return;
    }
    const place = under.findIndex((shape) => selection.includes(shape));
    const next = under[(place + 1) % under.length];
    editor.select(next ? [next] : []);
  }

  /** @param {Point} at */
  #rightClick(at) {
    const smaller = this.#grip()?.remove?.();
    if (smaller) this.#editor.replace([smaller]);
    else this.#editor.tool.click(at, "right");
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const { gesture } = this;
    this.place = this.#placeOf(event);
    if (gesture && (gesture.draft || distance(this.place, gesture.from) >= DRAG)) {
      gesture.draft = gesture.follow(this.#editor.view.toPicture(this.place));
    }
    this.#editor.redraw();
  }

  /** @param {PointerEvent} event */
  #release(event) {
    this.#move(event);
    const { gesture } = this;
    this.gesture = null;
    if (gesture?.draft) gesture.drop(gesture.draft);
    else gesture?.click();
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    event.preventDefault();
    const { view } = this.#editor;
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 33;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) view.pan([-across, -down]);
    else {
      const turn = clamp(down * (event.ctrlKey ? 5 : 1), -240, 240);
      view.zoom(Math.exp(-turn * ZOOM_SPEED), this.#placeOf(event));
    }
    this.#editor.redraw();
  }
}
