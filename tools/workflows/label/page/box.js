// The upright box, as a kind of shape.

import { bounds, cornersOf, inside, isInBox, plus, sizeOf } from "./geometry.js";

/** @import { Grip, Kind } from "./kinds.js" */
/** @import { Shape } from "./types.js" */

export const ROOMY = 28; // pixels of the screen: the least side with room for a grip in its middle

/** @type {[number, number, string][]} the side on each axis (-1, 1, or 0 for none), corners first */
export const SIDES = [
  [-1, -1, "nwse-resize"],
  [1, -1, "nesw-resize"],
  [1, 1, "nwse-resize"],
  [-1, 1, "nesw-resize"],
  [0, -1, "ns-resize"],
  [1, 0, "ew-resize"],
  [0, 1, "ns-resize"],
  [-1, 0, "ew-resize"],
];

/** @type {(shape: Shape) => Grip[]} in the order of SIDES */
function allGrips(shape) {
  const [x1, y1, x2, y2] = shape.box;
  return SIDES.map(([across, down, cursor]) => ({
    at: [(x1 + x2 + across * (x2 - x1)) / 2, (y1 + y2 + down * (y2 - y1)) / 2],
    cursor,
    look: "square",
    pull(by, size) {
      const [left, top] = inside(plus([x1, y1], by), size);
      const [right, bottom] = inside(plus([x2, y2], by), size);
      const pulled = bounds([
        [across < 0 ? left : x1, down < 0 ? top : y1],
        [across > 0 ? right : x2, down > 0 ? bottom : y2],
      ]);
      return { ...shape, box: pulled, prompt: undefined };
    },
  }));
}

/** @type {Kind} */
export const box = {
  rings: (shape) => [cornersOf(shape.box)],

  size: (shape) => sizeOf(shape.box),

  grips: (shape, scale) =>
    allGrips(shape).slice(0, Math.min(...sizeOf(shape.box)) * scale >= ROOMY ? undefined : 4),

  edge(shape, [x, y], reach) {
    if (!isInBox(shape.box, [x, y], reach)) return undefined;
    const [x1, y1, x2, y2] = shape.box;
    const gaps = [y - y1, x2 - x, y2 - y, x - x1]; // as the last four of SIDES
    const least = Math.min(...gaps);
    const inner = Math.min(reach, (x2 - x1) / 4, (y2 - y1) / 4); // a small box keeps a middle
    return least <= inner ? allGrips(shape)[4 + gaps.indexOf(least)] : undefined;
  },

  resized: (shape, by, size) => allGrips(shape)[2]?.pull(by, size) ?? shape,
};
