// The list of a class's keypoints: choosing the next to place, adding and removing.

import { find, make, part, refill, say, toast } from "./dom.js";
import { keypointOf } from "./keypoints.js";

/** @import { Desk } from "./desk.js" */
/** @import { Marker } from "./marker.js" */
/** @import { Saver } from "./saver.js" */

/**
 * Shows the list while the tool is in use.
 * @param {Marker} marker
 * @param {Desk} desk
 * @param {Saver} saver
 */
export function addKeypointList(marker, desk, saver) {
  const { editor } = marker;
  const { project } = editor;
  const field = find("new-keypoint", HTMLInputElement);
  /** @type {string | undefined} the last point that was scrolled to */
  let shown;

  async function add() {
    const points = field.value.split(",").filter((name) => name.trim());
    if (points.length)
      await project.request("classes/keypoints/add", { name: marker.label, points });
    field.value = "";
    field.blur();
  }

  /** @param {string} point */
  async function remove(point) {
    const name = marker.label;
    if (!(await saver.settled())) throw new Error("A keypoint is removed only when all is saved.");
    await project.request("classes/keypoints/remove", { name, point });
    await desk.reload();
  }

  /** @param {{name: string, status: string, isNext: boolean}} point */
  function row({ name, status, isNext }) {
    const choose = () => {
      marker.course.chosen = name;
      editor.redraw();
    };
    const choice = make(
      "button",
      { className: "choice", ariaPressed: `${isNext}`, onclick: choose },
      make("bdi", {}, name),
      make("span", { className: "soft" }, status),
    );
    const title = `Remove ${name} from the class`;
    const onclick = () => remove(name).catch(toast);
    const removal = make("button", { title, ariaLabel: title, onclick }, "×");
    return make("li", {}, choice, make("span", { className: "tools" }, removal));
  }

  part("add-keypoint").addEventListener("submit", (event) => {
    event.preventDefault();
    add().catch(toast);
  });
  editor.addEventListener("change", () => {
    part("keypoint-list").hidden = editor.tool !== marker || !marker.label;
    if (editor.tool !== marker) return;
    const [shape, { label, names, next }] = [editor.single, marker];
    say("keypoint-class", `Keypoints of ${label}`);
    const points = names.map((name) => {
      const point = shape && keypointOf(shape, name);
      const status = !shape ? "" : !point ? "unlabelled" : point.hidden ? "hidden" : "visible";
      return { name, status, isNext: name === next };
    });
    refill(part("keypoints"), points, () => points.map(row));
    if (next !== shown)
      part("keypoints").children[names.indexOf(next ?? "")]?.scrollIntoView({ block: "nearest" });
    shown = next;
  });
}
