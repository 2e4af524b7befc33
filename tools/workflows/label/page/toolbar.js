// The tools, the buttons that show which is in use, and the line that says what to do next.

import { part, say } from "./dom.js";
import { Marker } from "./marker.js";
import { Outliner } from "./outliner.js";
import { call } from "./server.js";
import { PolygonTool, RotatedTool } from "./tracing.js";

/** @import { Editor } from "./editor.js" */
/** @import { Tool } from "./tool.js" */

export class Toolbar {
  #editor;
  #tools;
  /** @type {Tool} the last one that draws by hand, to which Esc leads back */
  #drawing;

  /** @param {Editor} editor */
  constructor(editor) {
    this.#editor = editor;
    this.#drawing = editor.tool;
    this.marker = new Marker(editor);
    this.#tools = {
      box: editor.tool,
      rotated: new RotatedTool(editor),
      polygon: new PolygonTool(editor),
      outline: new Outliner(editor),
      keypoints: this.marker,
    };
    editor.addEventListener("change", () => this.#render());
  }

  /** @param {"box" | "rotated" | "polygon"} name */
  draw(name) {
    this.#drawing = this.#tools[name];
    this.leave();
  }

  /** Outlines the selection, or else the shape that is pointed at, and lets clicks refine that. */
  outline() {
    this.#takeUp(this.#tools.outline);
    call("outlining/start", {}).catch(() => {}); // it is said when an outline is asked for
    this.#tools.outline.outline(this.#editor.selection);
  }

  /** Lets clicks place the keypoints of the selected shape, or of the one that is pointed at. */
  mark() {
    this.#takeUp(this.marker);
  }

  leave() {
    this.#editor.useTool(this.#drawing);
  }

  /** @param {Tool} tool to use on the selection, unless another shape is pointed at */
  #takeUp(tool) {
    this.#editor.useTool(tool);
    const { hovered, isOverSelection } = this.#editor.pointer;
    const isAnother = hovered && !isOverSelection && this.#editor.selection.length <= 1;
    if (isAnother) this.#editor.select([hovered]);
  }

  #render() {
    const { tool, sheet } = this.#editor;
    for (const [name, one] of Object.entries(this.#tools)) {
      part(`${name}-tool`).ariaPressed = `${one === tool}`;
    }
    say("hint", sheet && tool.hint);
  }
}
