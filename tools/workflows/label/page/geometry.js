// Sums on points, boxes and polygons.

/** @import { Box, Place, Point } from "./types.js" */

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** @type {(point: Point, size: Point) => Point} the nearest point in a picture of this size */
export const inside = ([x, y], [width, height]) => [clamp(x, 0, width), clamp(y, 0, height)];

/** @type {(point: Point) => Point} to the hundredth of a pixel that is stored */
export const rounded = ([x, y]) => [Math.round(x * 100) / 100, Math.round(y * 100) / 100];

/** @type {(point: Point, by: Point, times?: number) => Point} */
export const plus = ([x, y], [dx, dy], times = 1) => [x + times * dx, y + times * dy];

/** @type {(a: Point, b: Point) => Point} */
export const minus = (a, b) => plus(a, b, -1);

/** @type {(a: Point, b: Point) => number} */
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1];

/** @type {(a: Point, b: Point) => number} */
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/** @type {(a: Point, b: Point) => Point} */
export const middle = (a, b) => plus(a, minus(b, a), 0.5);

/** @type {(from: Point, to: Point) => Point} a step of length 1 */
export const direction = (from, to) => plus([0, 0], minus(to, from), 1 / (distance(from, to) || 1));

/** @type {(box: Box) => Point} */
export const sizeOf = ([x1, y1, x2, y2]) => [x2 - x1, y2 - y1];

/** @param {Box} box */
export const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);

/** @type {(box: Box) => Point[]} clockwise from the top left */
export const cornersOf = ([x1, y1, x2, y2]) => [
  [x1, y1],
  [x2, y1],
  [x2, y2],
  [x1, y2],
];

/** @type {(box: Box, at: Point, margin: number) => boolean} */
export const isInBox = ([x1, y1, x2, y2], [x, y], margin) =>
  x >= x1 - margin && x <= x2 + margin && y >= y1 - margin && y <= y2 + margin;

/**
 * Returns the box around points, as it is stored.
 * @param {Point[]} points
 * @returns {Box}
 */
export function bounds(points) {
  let [x1, y1, x2, y2] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) {
    [x1, y1, x2, y2] = [Math.min(x1, x), Math.min(y1, y), Math.max(x2, x), Math.max(y2, y)];
  }
  return [...rounded([x1, y1]), ...rounded([x2, y2])];
}

/** @type {(ring: Point[]) => [Point, Point][]} side n goes from vertex n to the next */
export const sidesOf = (ring) => ring.map((from, n) => [from, ring[(n + 1) % ring.length] ?? from]);

/** @type {(a: Point, b: Point) => number} */
const cross = (a, b) => a[0] * b[1] - a[1] * b[0];

/** @type {(ring: Point[]) => number} it is negative if the ring runs anticlockwise */
const signedArea = (ring) => sidesOf(ring).reduce((sum, side) => sum + cross(...side), 0) / 2;

/**
 * Returns the part of a polygon that lies inside a convex one (Sutherland and Hodgman).
 * @param {Point[]} ring
 * @param {Point[]} convex
 */
function cut(ring, convex) {
  const inward = Math.sign(signedArea(convex));
  return sidesOf(convex).reduce((rest, [start, end]) => {
    /** @param {Point} point */
    const depth = (point) => inward * cross(minus(end, start), minus(point, start));
    return sidesOf(rest).flatMap(([from, to]) => {
      const [here, next] = [depth(from), depth(to)];
      const met =
        here >= 0 === next >= 0 ? [] : [plus(from, minus(to, from), here / (here - next))];
      return here >= 0 ? [from, ...met] : met;
    });
  }, ring);
}

/**
 * Returns the intersection over union of two rotated boxes, or of the upright ones if either has
 * no corners.
 * @param {Place} a
 * @param {Place} b
 */
export function overlap(a, b) {
  const [[left, top, right, bottom], [x1, y1, x2, y2]] = [a.box, b.box];
  if (left >= x2 || x1 >= right || top >= y2 || y1 >= bottom) return 0;
  const [one, other] =
    a.corners && b.corners ? [a.corners, b.corners] : [cornersOf(a.box), cornersOf(b.box)];
  const size = (/** @type {Point[]} */ ring) => Math.abs(signedArea(ring));
  const shared = Math.min(size(cut(one, other)), size(other));
  return shared && shared / (size(one) + size(other) - shared);
}

/**
 * Returns the side of any of these polygons that is nearest to a point, and how near.
 * @param {Point[][]} rings
 * @param {Point} at
 */
export function nearestSide(rings, at) {
  let best = { part: 0, side: 0, gap: Infinity };
  for (const [part, ring] of rings.entries()) {
    for (const [side, [from, to]] of sidesOf(ring).entries()) {
      const along = direction(from, to);
      const foot = plus(from, along, clamp(dot(minus(at, from), along), 0, distance(from, to)));
      if (distance(foot, at) < best.gap) best = { part, side, gap: distance(foot, at) };
    }
  }
  return best;
}

/**
 * Tells whether a point is in any of these polygons, or within reach of a side.
 * @param {Point[][]} rings
 * @param {Point} at
 * @param {number} reach
 */
export function isInRings(rings, at, reach) {
  const [x, y] = at;
  /** @param {[Point, Point]} side whether a ray from the point to the right crosses it */
  const isCrossed = ([[x1, y1], [x2, y2]]) =>
    y1 > y !== y2 > y && x < x1 + ((y - y1) * (x2 - x1)) / (y2 - y1);
  const isInside = rings.some((ring) => sidesOf(ring).filter(isCrossed).length % 2);
  return isInside || nearestSide(rings, at).gap <= reach;
}
