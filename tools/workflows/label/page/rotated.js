// The rotated box, as a kind of shape. Its corners may lie outside the picture, but not its middle.

import { ROOMY, SIDES } from "./box.js";
import {
  bounds,
  cornersOf,
  direction,
  distance,
  dot,
  isInBox,
  middle,
  minus,
  nearestSide,
  plus,
  rounded,
} from "./geometry.js";

/** @import { Grip, Kind } from "./kinds.js" */
/** @import { Point, Shape } from "./types.js" */

const HANDLE = 22; // pixels of the screen from the box to the grip that turns it
const CURSORS = ["ew-resize", "nwse-resize", "ns-resize", "nesw-resize"]; // clockwise, by 45°

/** @type {(shape: Shape) => [Point, Point, Point, Point]} also of an upright box */
const four = (shape) =>
  /** @type {[Point, Point, Point, Point]} */ (shape.corners ?? cornersOf(shape.box));

/** @type {(shape: Shape) => Point} */
const centreOf = (shape) => middle(four(shape)[0], four(shape)[2]);

/** @type {(shape: Shape) => Point} */
function size(shape) {
  const [a, b, , d] = four(shape);
  return [distance(a, b), distance(a, d)];
}

/** @type {(corners: Point[]) => Pick<Shape, "box" | "corners">} */
export const withCorners = (corners) => ({ corners: corners.map(rounded), box: bounds(corners) });

/**
 * Returns a box turned clockwise about its middle. Its keypoints stay on what they mark.
 * @param {Shape} shape
 * @param {number} angle in radians
 * @returns {Shape}
 */
export function turned(shape, angle) {
  const [centre, cos, sin] = [centreOf(shape), Math.cos(angle), Math.sin(angle)];
  const offsets = four(shape).map((corner) => minus(corner, centre));
  const corners = offsets.map(([x, y]) => plus(centre, [x * cos - y * sin, x * sin + y * cos]));
  return { ...shape, ...withCorners(corners), prompt: undefined };
}

/** @type {(shape: Shape) => Grip[]} as an upright box's, along this one's own sides */
function sideGrips(shape) {
  const [a, b, , d] = four(shape);
  const [along, down, [width, height]] = [direction(a, b), direction(a, d), size(shape)];
  return SIDES.map(([x, y]) => {
    const heading = plus(plus([0, 0], along, x), down, y);
    const eighth = Math.round(Math.atan2(heading[1], heading[0]) / (Math.PI / 4));
    return {
      at: plus(plus(centreOf(shape), along, (x * width) / 2), down, (y * height) / 2),
      cursor: CURSORS.at(eighth % 4) ?? "",
      look: "square",
      pull(by, picture) {
        const longer = Math.max(x * dot(by, along), 1 - width); // a side stops short of the other
        const wider = Math.max(y * dot(by, down), 1 - height);
        const corners = four(shape).map((corner, n) => {
          const [itsX, itsY] = SIDES[n] ?? [];
          const first = plus(corner, along, itsX === x ? x * longer : 0);
          return plus(first, down, itsY === y ? y * wider : 0);
        });
        const pulled = { ...shape, ...withCorners(corners) };
        return isInBox([0, 0, ...picture], centreOf(pulled), 0) ? pulled : shape;
      },
    };
  });
}

/** @type {(shape: Shape, scale: number) => Grip} */
function turningGrip(shape, scale) {
  const [centre, [, b, c]] = [centreOf(shape), four(shape)];
  const at = plus(middle(b, c), direction(centre, middle(b, c)), HANDLE / scale);
  /** @param {Point} point */
  const angle = (point) => Math.atan2(point[1] - centre[1], point[0] - centre[0]);
  const pull = (/** @type {Point} */ by) => turned(shape, angle(plus(at, by)) - angle(at));
  return { at, cursor: "grab", look: "round", pull };
}

/** @type {Kind} */
export const rotated = {
  rings: (shape) => [four(shape)],

  size,

  grips(shape, scale) {
    const isRoomy = Math.min(...size(shape)) * scale >= ROOMY;
    return [...sideGrips(shape).slice(0, isRoomy ? undefined : 4), turningGrip(shape, scale)];
  },

  edge(shape, at, reach) {
    const { side, gap } = nearestSide([four(shape)], at);
    const isNear = gap <= Math.min(reach, Math.min(...size(shape)) / 4);
    return isNear ? sideGrips(shape)[4 + side] : undefined;
  },

  resized: (shape, by, picture) => sideGrips(shape)[2]?.pull(by, picture) ?? shape,
};
