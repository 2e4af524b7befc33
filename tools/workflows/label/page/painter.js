// Draws shapes, their captions and the crosshair, in pixels of the screen.

import { cornersOf } from "./geometry.js";
import { keypointOf } from "./keypoints.js";
import { kindOf } from "./kinds.js";
import { hasOwnBox } from "./polygon.js";

/** @import { Grip } from "./kinds.js" */
/** @import { Keypoint, Place, Point, Shape } from "./types.js" */
/** @import { Project } from "./project.js" */
/** @import { View } from "./view.js" */

const INK = "#101318";
const DUSK = "rgb(16 19 24 / 0.78)"; // behind text that should hide little
const SHADE = "rgb(0 0 0 / 0.5)"; // under each line, so that it shows on any picture
const FONT = "600 11px system-ui, sans-serif";
const TAG_HEIGHT = 17;
const GRIP = 3.5;
const DOT = 4; // the radius of a keypoint

export class Painter {
  /**
   * @param {CanvasRenderingContext2D} context
   * @param {View} view
   * @param {Project} project whose classes have colours and skeletons
   */
  constructor(context, view, project) {
    this.project = project;
    this.context = context;
    this.view = view;
  }

  /**
   * Draws a person's shape with a solid line, and a proposal with a dashed one.
   * @param {Shape} shape
   * @param {boolean} isActive
   */
  shape(shape, isActive) {
    const colour = this.project.colourOf(shape.label);
    const dashes = shape.ignored ? [2, 3] : shape.score === null ? [] : [6, 4];
    const opacity = (isActive ? 0.16 : 0.06) + (shape.outline?.length ? 0.12 : 0);
    if (hasOwnBox(shape)) {
      this.#trace(cornersOf(shape.box));
      this.#stroke(colour, 0.75, dashes);
    }
    for (const ring of kindOf(shape).rings(shape)) {
      this.#trace(ring);
      if (isActive || shape.score === null) this.#fill(colour, opacity);
      this.#stroke(colour, shape.score === null ? 2 : 1.5, dashes);
    }
    const { names, links } = this.project.skeletonOf(shape.label);
    for (const link of links) {
      const [from, to] = link.map((place) => keypointOf(shape, names[place] ?? "")?.at);
      if (!from || !to) continue;
      this.#trace([from, to], false);
      this.#stroke(colour, 1, dashes);
    }
    const radius = isActive ? DOT + 1 : shape.score === null ? DOT : DOT - 1;
    for (const { at, hidden } of shape.keypoints ?? []) {
      this.#mark(at, radius, radius, isActive ? "#fff" : colour);
      if (hidden) this.#mark(at, radius / 2, radius, INK);
    }
  }

  /** @param {Keypoint} point */
  keypointName({ name, at, hidden }) {
    const [x, y] = this.view.toScreen(at);
    this.tag(name.slice(0, 40) + (hidden ? " (hidden)" : ""), [x + 7, y - TAG_HEIGHT - 3], DUSK);
  }

  /**
   * Draws a polygon that is not closed yet, and the side that a click would add.
   * @param {Point[]} vertices
   * @param {Point | null | undefined} next
   * @param {string} label
   */
  path(vertices, next, label) {
    const colour = this.project.colourOf(label);
    this.#trace(next ? [...vertices, next] : vertices, false);
    this.#fill(colour, 0.16);
    this.#stroke(colour, 2, []);
    for (const [n, at] of vertices.entries()) this.#mark(at, n ? GRIP : 5, 5, n ? colour : "#fff");
  }

  /**
   * Draws a click that adds to an outline, or that takes from it.
   * @param {Point} at
   * @param {boolean} adds
   */
  sign(at, adds) {
    const [x, y] = this.view.toScreen(at);
    this.#mark(at, 7, 7, adds ? "#5fd08e" : "#ff8a80");
    this.context.fillStyle = INK;
    this.context.fillRect(x - 4, y - 1, 8, 2);
    if (adds) this.context.fillRect(x - 1, y - 4, 2, 8);
  }

  /**
   * Draws the class above a shape. Among `others` it is brief, and gives way to them.
   * @param {Shape} shape
   * @param {Shape[]} [others]
   */
  caption(shape, others) {
    const colour = this.project.colourOf(shape.label);
    const { context, view } = this;
    const remark = shape.ignored ? ` (${shape.ignored})` : shape.score === null ? "" : "?";
    const maker = !others && shape.outline_by_model ? " (model's outline)" : "";
    const text = shape.label.slice(0, 40) + remark + maker;
    const vertices = hasOwnBox(shape) ? cornersOf(shape.box) : kindOf(shape).rings(shape).flat();
    const [highest = [0, 0]] = vertices.sort((a, b) => a[1] - b[1] || a[0] - b[0]);
    const [x, y] = view.toScreen(highest);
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
    if (others?.some((other) => other !== shape && isHidden(other))) return;
    const [ground, ink] = shape.score === null ? [colour, INK] : [DUSK, colour];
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
   * @param {Grip[]} grips
   * @param {string} colour
   */
  grips(grips, colour) {
    for (const { at, look } of grips) {
      if (look !== "none") this.#mark(at, GRIP, look === "round" ? GRIP : 1.5, colour);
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
   * @param {Place} doubted
   * @param {Place | null} suggested
   */
  spotlight(doubted, suggested) {
    const { context, view } = this;
    const [a, b] = [doubted.box, (suggested ?? doubted).box];
    const [x1, y1] = view.toScreen([Math.min(a[0], b[0]), Math.min(a[1], b[1])]);
    const [x2, y2] = view.toScreen([Math.max(a[2], b[2]), Math.max(a[3], b[3])]);
    context.beginPath();
    context.rect(0, 0, ...view.screen);
    context.roundRect(x1 - 24, y1 - 24, x2 - x1 + 48, y2 - y1 + 48, 10);
    context.fillStyle = "rgb(0 0 0 / 0.45)";
    context.fill("evenodd");
    if (JSON.stringify(doubted) !== JSON.stringify(suggested)) this.#frame(doubted, []);
    if (suggested) this.#frame(suggested, [6, 4]);
  }

  /**
   * @param {Place} place
   * @param {number[]} dashes
   */
  #frame({ box, corners }, dashes) {
    this.#trace(corners ?? cornersOf(box));
    this.#stroke("#fff", 2, dashes);
  }

  /** @param {Point[]} corners in the picture */
  #trace(corners, isClosed = true) {
    this.context.beginPath();
    for (const corner of corners) this.context.lineTo(...this.view.toScreen(corner));
    if (isClosed) this.context.closePath();
  }

  /**
   * Draws a square with a dark edge, which is a disc if its corners are as round as it is large.
   * @param {Point} at in the picture
   * @param {number} half its side
   * @param {number} rounding
   * @param {string} colour
   */
  #mark(at, half, rounding, colour) {
    const { context } = this;
    const [x, y] = this.view.toScreen(at);
    context.beginPath();
    context.roundRect(x - half, y - half, 2 * half, 2 * half, rounding);
    this.#fill(colour, 1);
    context.lineWidth = 1;
    context.strokeStyle = INK;
    context.stroke();
  }

  /**
   * @param {string} colour
   * @param {number} opacity
   */
  #fill(colour, opacity) {
    this.context.globalAlpha = opacity;
    this.context.fillStyle = colour;
    this.context.fill("evenodd");
    this.context.globalAlpha = 1;
  }

  /**
   * @param {string} colour
   * @param {number} width
   * @param {number[]} dashes
   */
  #stroke(colour, width, dashes) {
    const { context } = this;
    context.lineJoin = "round";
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
