// The outline of one or more polygons, as a kind of shape.

import { box, ROOMY } from "./box.js";
import { bounds, cornersOf, inside, nearestSide, plus, rounded, sizeOf } from "./geometry.js";

/** @import { Grip, Kind } from "./kinds.js" */
/** @import { Point, Shape } from "./types.js" */

/** @type {(shape: Shape) => Point[][]} */
const rings = (shape) => shape.outline ?? [];

/**
 * Tells whether a shape has an outline, and a box that is not just that outline's bounds.
 * @param {Shape} shape
 */
export function hasOwnBox(shape) {
  const around = bounds(rings(shape).flat());
  return (
    !!rings(shape).length && shape.box.some((side, n) => Math.abs(side - (around[n] ?? 0)) > 1)
  );
}

/**
 * Returns the shape with a person's outline. Its box follows, but one of its own only grows.
 * @param {Shape} shape
 * @param {Point[][]} outline
 * @returns {Shape}
 */
export function outlined(shape, outline) {
  const kept = hasOwnBox(shape) || !outline.length ? cornersOf(shape.box) : [];
  const around = bounds([...kept, ...outline.flat()]);
  return { ...shape, outline, box: around, outline_by_model: false, prompt: undefined };
}

/**
 * Returns the shape with vertices taken out or put in. A polygon of fewer than three goes.
 * @param {Shape} shape
 * @param {number} part which polygon
 * @param {number} place
 * @param {number} taken
 * @param {Point[]} put
 */
function spliced(shape, part, place, taken, ...put) {
  const outline = rings(shape).map((ring, n) =>
    n === part ? ring.toSpliced(place, taken, ...put.map(rounded)) : ring,
  );
  return outlined(
    shape,
    outline.filter((ring) => ring.length >= 3),
  );
}

/** @type {Kind} */
export const polygon = {
  rings,

  size: box.size,

  grips(shape, scale) {
    if (Math.max(...sizeOf(shape.box)) * scale < ROOMY) return []; // they would cover it
    /** @type {Grip[]} */
    const vertices = rings(shape).flatMap((ring, part) =>
      ring.map((at, place) => ({
        at,
        cursor: "pointer",
        look: "round",
        pull: (by, size) => spliced(shape, part, place, 1, inside(plus(at, by), size)),
        remove: () => spliced(shape, part, place, 1),
      })),
    );
    return [...vertices, ...(hasOwnBox(shape) ? box.grips(shape, 0) : [])];
  },

  edge(shape, at, reach) {
    const { part, side, gap } = nearestSide(rings(shape), at);
    if (gap > Math.min(reach, Math.min(...sizeOf(shape.box)) / 8)) return undefined;
    return {
      at,
      cursor: "copy",
      look: "round",
      pull: (by, size) => spliced(shape, part, side + 1, 0, inside(plus(at, by), size)),
    };
  },

  resized: box.resized,
};
