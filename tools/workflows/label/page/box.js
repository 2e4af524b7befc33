// The upright box, as a kind of shape. The editor knows no geometry but what a `Kind` gives it.

/** @import { Box, Point, Shape } from "./types.js" */

/**
 * A place by which a shape is reshaped.
 * @typedef {object} Grip
 * @property {Point} at
 * @property {string} cursor
 * @property {(by: Point, size: Point) => Shape} pull returns the shape, kept inside the picture
 */

/**
 * @typedef {object} Kind
 * @property {(from: Point, to: Point) => Pick<Shape, "kind" | "box">} span what a drag draws
 * @property {(shape: Shape) => Point[]} corners in order around it
 * @property {(shape: Shape, at: Point, reach: number) => boolean} holds
 * @property {(shape: Shape) => Grip[]} grips
 * @property {(shape: Shape, at: Point, reach: number) => Grip | undefined} edge the side near `at`
 * @property {(shape: Shape, by: Point) => Shape} moved
 */

/** @type {[number, number, string][]} the side on each axis (-1, 1, or 0 for none), corners first */
const SIDES = [
  [-1, -1, "nwse-resize"],
  [1, -1, "nesw-resize"],
  [1, 1, "nwse-resize"],
  [-1, 1, "nesw-resize"],
  [0, -1, "ns-resize"],
  [1, 0, "ew-resize"],
  [0, 1, "ns-resize"],
  [-1, 0, "ew-resize"],
];

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** @param {Box} box */
export const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);

/**
 * Returns the intersection over union of two boxes.
 * @param {Box} a
 * @param {Box} b
 */
export function overlap(a, b) {
  const width = Math.max(0, Math.min(a[2], b[2]) - Math.max(a[0], b[0]));
  const shared = width * Math.max(0, Math.min(a[3], b[3]) - Math.max(a[1], b[1]));
  return shared && shared / (area(a) + area(b) - shared);
}

/**
 * Returns the box with these opposite corners, to the hundredth of a pixel that is stored.
 * @type {(x1: number, y1: number, x2: number, y2: number) => Box}
 */
function between(x1, y1, x2, y2) {
  const sides = [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
  return /** @type {Box} */ (sides.map((value) => Math.round(value * 100) / 100));
}

/** @type {Kind} */
export const box = {
  span: (from, to) => ({ kind: "box", box: between(...from, ...to) }),

  corners: ({ box: [x1, y1, x2, y2] }) => [
    [x1, y1],
    [x2, y1],
    [x2, y2],
    [x1, y2],
  ],

  holds: ({ box: [x1, y1, x2, y2] }, [x, y], reach) =>
    x >= x1 - reach && x <= x2 + reach && y >= y1 - reach && y <= y2 + reach,

  grips(shape) {
    const [x1, y1, x2, y2] = shape.box;
    return SIDES.map(([across, down, cursor]) => ({
      at: [(x1 + x2 + across * (x2 - x1)) / 2, (y1 + y2 + down * (y2 - y1)) / 2],
      cursor,
      pull: ([dx, dy], [width, height]) => ({
        ...shape,
        box: between(
          across < 0 ? clamp(x1 + dx, 0, width) : x1,
          down < 0 ? clamp(y1 + dy, 0, height) : y1,
          across > 0 ? clamp(x2 + dx, 0, width) : x2,
          down > 0 ? clamp(y2 + dy, 0, height) : y2,
        ),
      }),
    }));
  },

  edge(shape, [x, y], reach) {
    if (!box.holds(shape, [x, y], reach)) return undefined;
    const [x1, y1, x2, y2] = shape.box;
    const gaps = [y - y1, x2 - x, y2 - y, x - x1]; // as the last four of SIDES
    const least = Math.min(...gaps);
    const inner = Math.min(reach, (x2 - x1) / 4, (y2 - y1) / 4); // a small box keeps a middle
    return least <= inner ? box.grips(shape)[4 + gaps.indexOf(least)] : undefined;
  },

  moved(shape, [dx, dy]) {
    const [x1, y1, x2, y2] = shape.box;
    return { ...shape, box: between(x1 + dx, y1 + dy, x2 + dx, y2 + dy) };
  },
};

/** @type {Record<Shape["kind"], Kind>} */
export const KINDS = { box };
