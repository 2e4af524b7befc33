// The keypoints that a shape of any kind may have. One that is not labelled is absent.

import { inside, plus, rounded } from "./geometry.js";

/** @import { Grip } from "./kinds.js" */
/** @import { Keypoint, Shape } from "./types.js" */

/** @type {(shape: Shape, name: string) => Keypoint | undefined} */
export const keypointOf = (shape, name) => shape.keypoints?.find((one) => one.name === name);

/** @type {(shape: Shape, name: string) => Shape} */
export const withoutKeypoint = (shape, name) => ({
  ...shape,
  keypoints: shape.keypoints?.filter((one) => one.name !== name),
});

/** @type {(shape: Shape, point: Keypoint) => Shape} in place of any of its name */
export const withKeypoint = (shape, point) => ({
  ...shape,
  keypoints: [
    ...(withoutKeypoint(shape, point.name).keypoints ?? []),
    { ...point, at: rounded(point.at) },
  ],
});

/** @type {(shape: Shape) => Grip[]} */
export const keypointGrips = (shape) =>
  (shape.keypoints ?? []).map((point) => ({
    at: point.at,
    cursor: "pointer",
    look: "none",
    pull: (by, size) => withKeypoint(shape, { ...point, at: inside(plus(point.at, by), size) }),
    remove: () => withoutKeypoint(shape, point.name),
  }));
