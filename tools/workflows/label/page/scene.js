// What lies over the picture, and in which order: shapes, captions, grips and what is being drawn.

import { kindOf } from "./kinds.js";

/** @import { Editor } from "./editor.js" */
/** @import { Painter } from "./painter.js" */

const MOST_CAPTIONS = 100; // among more shapes in view, only the active ones are named

/**
 * @param {Editor} editor
 * @param {Painter} painter
 */
export function drawScene(editor, painter) {
  const { pointer, tool, view, spotlight } = editor;
  const { gesture, place } = pointer;
  const draft = gesture?.draft ?? [];
  const drafted = new Set(draft.map((shape) => shape.key));
  const hovered = gesture?.draft ? undefined : pointer.hovered;
  const resting = editor.shapes.filter((shape) => !drafted.has(shape.key) && view.shows(shape.box));
  const active = resting.filter((shape) => shape === hovered || editor.isSelected(shape));
  for (const shape of resting) painter.shape(shape, active.includes(shape));
  for (const shape of editor.showsCaptions && resting.length <= MOST_CAPTIONS ? resting : []) {
    if (!active.includes(shape)) painter.caption(shape, resting);
  }
  if (spotlight) painter.spotlight(spotlight.doubted, spotlight.suggested);
  for (const shape of active) {
    painter.caption(shape);
    painter.grips(
      tool.grips(shape),
      editor.isSelected(shape) ? "#fff" : editor.project.colourOf(shape.label),
    );
  }
  const pointedAt = gesture ? undefined : pointer.keypoint?.point; // all names would hide points
  if (pointedAt) painter.keypointName(pointedAt);
  const isAiming = gesture ? draft.length === 1 : pointer.cursor === "crosshair";
  if (place && editor.showsCrosshair && isAiming) painter.crosshair(place);
  for (const shape of draft) painter.shape({ ...shape, score: null }, false);
  tool.paint(painter);
  if (draft[0] && place && gesture?.cursor !== "pointer") {
    const size = kindOf(draft[0]).size(draft[0]).map(Math.round).join(" × ");
    painter.tag(`${draft[0].label}  ${size}`.trim(), [place[0] + 12, place[1] + 12]);
  }
}
