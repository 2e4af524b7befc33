// What the editor asks of a shape. It knows no geometry but what a `Kind` gives it.

import { box } from "./box.js";
import { bounds, cornersOf, plus, rounded } from "./geometry.js";
import { polygon } from "./polygon.js";
import { rotated } from "./rotated.js";

/** @import { Point, Shape } from "./types.js" */

/**
 * A place by which a shape is reshaped.
 * @typedef {object} Grip
 * @property {Point} at
 * @property {string} cursor
 * @property {"square" | "round" | "none"} look
 * @property {(by: Point, size: Point) => Shape} pull returns the shape, in a picture of this size
 * @property {() => Shape} [remove] returns the shape without this point
 */

/**
 * @typedef {object} Kind
 * @property {(shape: Shape) => Point[][]} rings the closed lines that draw it
 * @property {(shape: Shape) => Point} size its width and height
 * @property {(shape: Shape, scale: number) => Grip[]} grips those that have room at this zoom
 * @property {(shape: Shape, at: Point, reach: number) => Grip | undefined} edge the side near `at`
 * @property {(shape: Shape, by: Point, size: Point) => Shape} resized
 */

/** @type {(shape: Shape) => Kind} */
export const kindOf = (shape) => (shape.corners ? rotated : shape.outline?.length ? polygon : box);

/**
 * Returns a shape in another place, with all that it has.
 * @param {Shape} shape
 * @param {Point} by
 * @returns {Shape}
 */
export function moved(shape, by) {
  const shifted = (/** @type {Point} */ point) => rounded(plus(point, by));
  return {
    ...shape,
    box: bounds(cornersOf(shape.box).map(shifted)),
    outline: shape.outline?.map((ring) => ring.map(shifted)),
    corners: shape.corners?.map(shifted),
    keypoints: shape.keypoints?.map((point) => ({ ...point, at: shifted(point.at) })),
    prompt: undefined,
  };
}

/** @type {(shape: Shape) => Shape} without its outline or its turn */
export const plain = (shape) => ({
  ...shape,
  outline: [],
  outline_by_model: false,
  corners: null,
  prompt: undefined,
});
