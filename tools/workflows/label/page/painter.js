// Draws shapes, their captions and the crosshair, in pixels of the screen.

import { KINDS } from "./box.js";

/** @import { Box, Point, Shape } from "./types.js" */
/** @import { View } from "./view.js" */

const INK = "#101318";
const SHADE = "rgb(0 0 0 / 0.5)"; // under each line, so that it shows on any picture
const FONT = "600 11px system-ui, sans-serif";
const TAG_HEIGHT = 17;
const GRIP = 3.5;
const ROOMY = 28; // the least side that has room for a grip in its middle

export class Painter {
  /**
   * @param {CanvasRenderingContext2D} context
   * @param {View} view
   */
  constructor(context, view) {
    this.context = context;
    this.view = view;
  }

  /**
   * Draws a person's shape with a solid line, and a proposal with a dashed one.
   * @param {Shape} shape
   * @param {string} colour
   * @param {boolean} isActive
   */
  shape(shape, colour, isActive) {
    for (const polygon of shape.outline ?? []) {
      this.#trace(polygon.flatMap((x, n) => (n % 2 ? [] : [[x, polygon[n + 1] ?? 0]])));
      this.#fill(colour, 0.25);
    }
    this.#trace(KINDS[shape.kind].corners(shape));
    if (isActive || shape.score === null) this.#fill(colour, isActive ? 0.16 : 0.06);
    const dashes = shape.ignored ? [2, 3] : shape.score === null ? [] : [6, 4];
    this.#stroke(colour, shape.score === null ? 2 : 1.5, dashes);
  }

  /**
   * Draws the class above a shape, unless that would hide any of the `others`.
   * @param {Shape} shape
   * @param {string} colour
   * @param {Shape[]} others
   */
  caption(shape, colour, others) {
    const { context, view } = this;
    const remark = shape.ignored ? ` (${shape.ignored})` : shape.score === null ? "" : "?";
    const text = shape.label.slice(0, 40) + remark;
    const [x, y] = view.toScreen([shape.box[0], shape.box[1]]);
    const top = y < TAG_HEIGHT && y >= 0 ? y : y - TAG_HEIGHT;
    context.font = FONT;
    const right = x + context.measureText(text).width + 10;
    const [x1, y1, x2, y2] = [
      ...view.toPicture([x, top]),
      ...view.toPicture([right, top + TAG_HEIGHT]),
    ];
    /** @param {Shape} other a large one loses little, unless its own caption is there */
    const isHidden = ({ box }) => {
      const [width, height] = [Math.min(box[2] - box[0], 2 * (x2 - x1)), box[3] - box[1]];
      const bottom = height > 4 * (y2 - y1) ? box[1] : box[3];
      return x1 < box[0] + width && x2 > box[0] && y1 < bottom && y2 > box[1] - (y2 - y1);
    };
    if (others.some((other) => other !== shape && isHidden(other))) return;
    const [ground, ink] = shape.score === null ? [colour, INK] : ["rgb(16 19 24 / 0.78)", colour];
    this.tag(text, [x - 1, top], ground, ink);
  }

  /**
   * @param {string} text
   * @param {Point} at
   */
  tag(text, [x, y], ground = INK, ink = "#fff") {
    const { context } = this;
    context.font = FONT;
    context.textBaseline = "middle";
    context.fillStyle = ground;
    context.beginPath();
    context.roundRect(x, y, context.measureText(text).width + 10, TAG_HEIGHT, 3);
    context.fill();
    context.fillStyle = ink;
    context.fillText(text, x + 5, y + TAG_HEIGHT / 2 + 0.5);
  }

  /**
   * @param {Shape} shape
   * @param {string} colour
   */
  grips(shape, colour) {
    const { context } = this;
    for (const grip of gripsOf(shape, this.view)) {
      const [x, y] = this.view.toScreen(grip.at);
      context.beginPath();
      context.roundRect(x - GRIP, y - GRIP, 2 * GRIP, 2 * GRIP, 1.5);
      this.#fill(colour, 1);
      context.lineWidth = 1;
      context.strokeStyle = INK;
      context.stroke();
    }
  }

  /** @param {Point} at on the screen */
  crosshair([x, y]) {
    const { context } = this;
    context.beginPath();
    context.moveTo(0, y);
    context.lineTo(this.view.screen[0], y);
    context.moveTo(x, 0);
    context.lineTo(x, this.view.screen[1]);
    context.lineWidth = 1;
    context.strokeStyle = SHADE;
    context.stroke();
    context.setLineDash([4, 4]);
    context.strokeStyle = "rgb(255 255 255 / 0.85)";
    context.stroke();
    context.setLineDash([]);
  }

  /**
   * Dims all but the surroundings of a box in doubt, and of the one that is suggested for it.
   * @param {Box} box
   * @param {Box | null} suggested
   */
  spotlight(box, suggested) {
    const { context, view } = this;
    const [a, b] = [box, suggested ?? box];
    const [x1, y1] = view.toScreen([Math.min(a[0], b[0]), Math.min(a[1], b[1])]);
    const [x2, y2] = view.toScreen([Math.max(a[2], b[2]), Math.max(a[3], b[3])]);
    context.beginPath();
    context.rect(0, 0, ...view.screen);
    context.roundRect(x1 - 24, y1 - 24, x2 - x1 + 48, y2 - y1 + 48, 10);
    context.fillStyle = "rgb(0 0 0 / 0.45)";
    context.fill("evenodd");
    if (`${box}` !== `${suggested}`) this.#frame(box, []);
    if (suggested) this.#frame(suggested, [6, 4]);
  }

  /**
   * @param {Box} box
   * @param {number[]} dashes
   */
  #frame([x1, y1, x2, y2], dashes) {
    const { scale } = this.view;
    this.context.beginPath();
    this.context.rect(...this.view.toScreen([x1, y1]), (x2 - x1) * scale, (y2 - y1) * scale);
    this.#stroke("#fff", 2, dashes);
  }

  /** @param {Point[]} corners in the picture */
  #trace(corners) {
    this.context.beginPath();
    for (const corner of corners) this.context.lineTo(...this.view.toScreen(corner));
    this.context.closePath();
  }

  /**
   * @param {string} colour
   * @param {number} opacity
   */
  #fill(colour, opacity) {
    this.context.globalAlpha = opacity;
    this.context.fillStyle = colour;
    this.context.fill();
    this.context.globalAlpha = 1;
  }

  /**
   * @param {string} colour
   * @param {number} width
   * @param {number[]} dashes
   */
  #stroke(colour, width, dashes) {
    const { context } = this;
    context.setLineDash(dashes);
    context.lineWidth = width + 1.5;
    context.strokeStyle = SHADE;
    context.stroke();
    context.lineWidth = width;
    context.strokeStyle = colour;
    context.stroke();
    context.setLineDash([]);
  }
}

/**
 * Returns the grips that a shape shows: on a small one, only those at its corners.
 * @param {Shape} shape
 * @param {View} view
 */
export function gripsOf(shape, view) {
  const [x1, y1, x2, y2] = shape.box;
  const kind = KINDS[shape.kind];
  const isRoomy = Math.min(x2 - x1, y2 - y1) * view.scale >= ROOMY;
  return kind.grips(shape).slice(0, isRoomy ? undefined : kind.corners(shape).length);
}
