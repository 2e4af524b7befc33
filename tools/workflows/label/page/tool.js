// What a drag or a click draws. This tool draws upright boxes, and the others extend it.

import { bounds, isInBox, sizeOf } from "./geometry.js";
import { keypointGrips } from "./keypoints.js";
import { kindOf } from "./kinds.js";

/** @import { Editor } from "./editor.js" */
/** @import { Grip } from "./kinds.js" */
/** @import { Painter } from "./painter.js" */
/** @import { Drag } from "./pointer.js" */
/** @import { Point, Shape } from "./types.js" */

const NEAR = 0.3; // of a box's longer side

/** @type {(shape: Shape, at: Point) => boolean} whether a click is near enough to concern it */
export const isAbout = ({ box }, at) => isInBox(box, at, NEAR * Math.max(...sizeOf(box)));

/** Points are in the picture. What a tool leaves alone selects, moves and reshapes. */
export class Tool {
  movesShapes = true; // by a drag from within the selection

  /** @param {Editor} editor */
  constructor(editor) {
    this.editor = editor;
  }

  /** @returns {string} what to do next, in a line */
  get hint() {
    const shape = this.editor.single;
    if (!shape?.outline?.length || shape.corners) return "";
    return "Drag a vertex to move it, or a side to add one. Right-click a vertex to delete it.";
  }

  /** Whether a shape is half drawn. Every press is then the tool's. */
  get isBusy() {
    return false;
  }

  /** @type {(shape: Shape) => Grip[]} */
  grips(shape) {
    return [...keypointGrips(shape), ...kindOf(shape).grips(shape, this.editor.view.scale)];
  }

  /**
   * Returns what a drag does that begins on no grip and no selection.
   * @param {Point} start
   * @returns {Drag}
   */
  drag(start) {
    const { editor } = this;
    const box = (/** @type {Point} */ at) => bounds([start, at].map(editor.view.inside));
    return {
      follow: (at) => [editor.newShape({ box: box(at) })],
      drop: ([shape]) => shape && editor.add(shape) && this.drew(shape),
    };
  }

  /** @param {Shape} _shape that a drag has added */
  drew(_shape) {}

  /**
   * Tells whether the tool has taken a click.
   * @param {Point} _at
   * @param {"plain" | "shift" | "right"} _how
   */
  click(_at, _how) {
    return false;
  }

  /** Keeps what is half drawn, if that makes a shape. */
  finish() {}

  /** Takes back the last step of what is half drawn. */
  stepBack() {}

  /** Gives up what is half drawn. */
  cancel() {}

  /** @param {Painter} _painter */
  paint(_painter) {}
}
