// The tools that draw a shape in several steps: a polygon, and a rotated box.

import { bounds, direction, distance, dot, minus, plus, rounded } from "./geometry.js";
import { plain } from "./kinds.js";
import { DRAG, REACH } from "./pointer.js";
import { outlined } from "./polygon.js";
import { withCorners } from "./rotated.js";
import { Tool } from "./tool.js";

/** @import { Painter } from "./painter.js" */
/** @import { Point } from "./types.js" */

const STRIDE = 10; // pixels of the screen between the vertices that a drag leaves

class Tracing extends Tool {
  /** @type {Point[]} */
  points = [];

  get isBusy() {
    return this.points.length > 0;
  }

  cancel() {
    this.points = [];
  }

  /** @type {(a: Point | undefined, b: Point, pixels: number) => boolean} on the screen */
  isNear(a, b, pixels) {
    return !!a && distance(a, b) * this.editor.view.scale <= pixels;
  }
}

export class PolygonTool extends Tracing {
  get hint() {
    const shape = this.editor.single;
    if (this.isBusy)
      return "Click the first vertex or press Enter to close it. Right-click steps back.";
    if (shape) return `${super.hint} Shift-click draws a polygon for this ${shape.label}.`.trim();
    return "Click the vertices, or drag along the edge. To begin on another shape, hold Shift.";
  }

  /** @type {Tool["drag"]} */
  drag(start) {
    let last = start;
    return {
      follow: (at) => {
        if (last === start && !this.isNear(this.points.at(-1), start, 0)) this.#extend(start);
        if (!this.isNear(last, at, STRIDE)) this.#extend(at);
        last = this.isNear(last, at, STRIDE) ? last : at;
        return [];
      },
      drop: () => this.#closes(this.editor.pointer.at ?? last, STRIDE) && this.finish(),
    };
  }

  /** @type {Tool["click"]} */
  click(at, how) {
    const { editor } = this;
    const isFree = !editor.pointer.hovered && !editor.selection.length;
    if (!this.isBusy && (how === "right" || (how === "plain" && !isFree))) return false;
    if (how === "right") this.stepBack();
    else if (this.#closes(at, REACH)) this.finish();
    else if (!this.isNear(this.points.at(-1), editor.view.inside(at), DRAG)) this.#extend(at);
    else if (this.points.length >= 3) this.finish(); // a double click
    return true;
  }

  /** Adds the polygon as a shape, or to the selected one in place of a model's outline. */
  finish() {
    const { editor, points } = this;
    const shape = editor.single;
    this.cancel();
    if (points.length < 3) return;
    if (!shape) editor.add(editor.newShape({ box: bounds(points), outline: [points] }));
    else {
      const base = shape.outline_by_model || shape.corners ? plain(shape) : shape;
      editor.replace([outlined(base, [...(base.outline ?? []), points])]);
    }
  }

  stepBack() {
    this.points.pop();
  }

  /** @param {Painter} painter */
  paint(painter) {
    const { editor, points } = this;
    const { at } = editor.pointer;
    const next = at && (this.#closes(at, REACH) ? points[0] : editor.view.inside(at));
    if (this.isBusy) painter.path(points, next, editor.single?.label ?? editor.label ?? "");
  }

  /** @param {Point} at */
  #extend(at) {
    this.points.push(rounded(this.editor.view.inside(at)));
  }

  /** @type {(at: Point, pixels: number) => boolean} */
  #closes(at, pixels) {
    return this.points.length >= 3 && this.isNear(this.points[0], at, pixels);
  }
}

export class RotatedTool extends Tracing {
  get hint() {
    if (this.isBusy) return "Click on the opposite side.";
    if (this.editor.single?.corners) return "The round grip turns it, and so do < and >.";
    return "Drag along one side of the object.";
  }

  /** @type {Tool["drag"]} */
  drag(start) {
    if (this.isBusy) return { follow: () => [], drop: () => this.finish() };
    const follow = (/** @type {Point} */ at) => {
      this.points = [start, at];
      return [];
    };
    return { follow, drop: () => this.editor.select([]) };
  }

  /** @type {Tool["click"]} */
  click(_at, how) {
    if (!this.isBusy) return false;
    if (how === "right") this.cancel();
    else this.finish();
    return true;
  }

  finish() {
    const shape = this.#draft();
    this.cancel();
    if (shape) this.editor.add(shape);
  }

  stepBack() {
    this.cancel();
  }

  /** @param {Painter} painter */
  paint(painter) {
    const shape = this.#draft();
    if (shape) painter.shape(shape, false);
  }

  /** Returns the box from the side that is drawn to the pointer. */
  #draft() {
    const [[a, b], { at }] = [this.points, this.editor.pointer];
    if (!a || !b || !at) return undefined;
    const [x, y] = direction(a, b);
    const width = dot(minus(at, a), [-y, x]);
    const [c, d] = [plus(b, [-y, x], width), plus(a, [-y, x], width)];
    return this.editor.newShape(withCorners(width > 0 ? [a, b, c, d] : [d, c, b, a])); // clockwise
  }
}
