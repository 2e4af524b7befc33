// Where the picture lies on the canvas: the only code that converts between their pixels.

import { clamp, inside } from "./geometry.js";

/** @import { Box, Point } from "./types.js" */

const MARGIN = 20; // pixels of the screen around a fitted picture
const MOST_ZOOM = 64;
const LEAST_SHOWN = 80; // pixels of the screen that the picture always covers

export class View {
  scale = 1; // pixels of the screen for one of the picture
  /** @type {Point} of the picture's corner, on the screen */
  offset = [0, 0];
  /** @type {Point} */
  picture = [1, 1];
  /** @type {Point} */
  screen = [1, 1];
  isFitted = true;

  /** @type {(point: Point) => Point} */
  toScreen = ([x, y]) => [x * this.scale + this.offset[0], y * this.scale + this.offset[1]];

  /** @type {(point: Point) => Point} */
  toPicture = ([x, y]) => [(x - this.offset[0]) / this.scale, (y - this.offset[1]) / this.scale];

  /** @type {(point: Point) => Point} the nearest point in the picture */
  inside = (point) => inside(point, this.picture);

  /** @param {Box} box */
  shows([x1, y1, x2, y2]) {
    const [left, top, right, bottom] = [...this.toScreen([x1, y1]), ...this.toScreen([x2, y2])];
    return right >= 0 && bottom >= 0 && left <= this.screen[0] && top <= this.screen[1];
  }

  fit() {
    this.#centre([this.picture[0] / 2, this.picture[1] / 2], this.#fittedScale());
    this.isFitted = true;
  }

  /**
   * Shows a box with its surroundings.
   * @param {Box} box
   */
  focus([x1, y1, x2, y2]) {
    const scale = Math.min(this.screen[0] / (x2 - x1), this.screen[1] / (y2 - y1), 24) / 3;
    if (scale <= this.#fittedScale()) this.fit();
    else this.#centre([(x1 + x2) / 2, (y1 + y2) / 2], scale);
  }

  /**
   * @param {number} factor
   * @param {Point} at the point of the screen that stays where it is
   */
  zoom(factor, at = [this.screen[0] / 2, this.screen[1] / 2]) {
    const [x, y] = this.toPicture(at);
    const fitted = this.#fittedScale();
    this.scale = clamp(this.scale * factor, Math.min(fitted / 2, 1), Math.max(MOST_ZOOM, fitted));
    this.offset = [at[0] - x * this.scale, at[1] - y * this.scale];
    this.pan([0, 0]);
  }

  /** @param {Point} by */
  pan(by) {
    /** @param {0 | 1} axis */
    const moved = (axis) => {
      const side = this.picture[axis] * this.scale;
      const least = Math.min(LEAST_SHOWN, side);
      return clamp(this.offset[axis] + by[axis], least - side, this.screen[axis] - least);
    };
    this.offset = [moved(0), moved(1)];
    this.isFitted = false;
  }

  /** @param {Point} screen */
  resize(screen) {
    this.screen = screen;
    if (this.isFitted) this.fit();
  }

  #fittedScale() {
    /** @param {0 | 1} axis */
    const along = (axis) => Math.max(this.screen[axis] - 2 * MARGIN, 1) / this.picture[axis];
    return Math.min(along(0), along(1));
  }

  /**
   * @param {Point} point
   * @param {number} scale
   */
  #centre([x, y], scale) {
    this.scale = scale;
    this.offset = [this.screen[0] / 2 - x * scale, this.screen[1] / 2 - y * scale];
    this.isFitted = false;
  }
}
