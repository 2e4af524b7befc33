// The tool that places a shape's keypoints in their class's order.

import { keypointGrips, keypointOf, withKeypoint } from "./keypoints.js";
import { isAbout, Tool } from "./tool.js";

/** @import { Painter } from "./painter.js" */
/** @import { Shape } from "./types.js" */

export class Marker extends Tool {
  movesShapes = false;
  /** @type {{key?: number, skipped: string[], chosen?: string}} for the selected shape */
  #course = { skipped: [] };

  /** The class whose points are placed. */
  get label() {
    return this.editor.single?.label ?? this.editor.label ?? "";
  }

  get names() {
    return this.editor.project.skeletonOf(this.label).names;
  }

  get course() {
    const key = this.editor.single?.key;
    if (key !== this.#course.key) this.#course = { key, skipped: [] };
    return this.#course;
  }

  /** The point that a click places: the chosen one, or the first that is left. */
  get next() {
    const [shape, { chosen, skipped }] = [this.editor.single, this.course];
    if (!shape) return undefined;
    return chosen ?? this.names.find((name) => !keypointOf(shape, name) && !skipped.includes(name));
  }

  get hint() {
    if (!this.names.length) return "Name this class's keypoints first, in the list on the right.";
    if (!this.editor.single) return "Click a shape, or drag a box around an object.";
    if (this.next === undefined)
      return "Drag a point to move it. J hides it, and right-click removes it.";
    return `Click ${this.next}. Shift-click if it is hidden, or right-click to leave it unlabelled.`;
  }

  /** @param {Shape} shape */
  grips(shape) {
    return keypointGrips(shape);
  }

  /** @param {Shape} shape */
  drew(shape) {
    this.editor.select([shape]);
  }

  /** @type {Tool["click"]} */
  click(at, how) {
    const { editor, course, next: name } = this;
    const shape = editor.single;
    if (!shape || name === undefined || (how !== "right" && !isAbout(shape, at))) return false;
    const point = { name, at: editor.view.inside(at), hidden: how === "shift" };
    if (how === "right") course.skipped.push(name);
    else editor.replace([withKeypoint(shape, point)]);
    course.chosen = undefined;
    return true;
  }

  /** @param {Painter} painter */
  paint(painter) {
    const { next, editor } = this;
    const { place, cursor } = editor.pointer;
    if (next === undefined || !place || cursor !== "crosshair") return;
    painter.tag(next.slice(0, 40), [place[0] + 12, place[1] + 12]);
  }
}
