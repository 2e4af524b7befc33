// The tool that has the server's SAM outline a box, and whose clicks add to that and take from it.

import { counted, toast } from "./dom.js";
import { call } from "./server.js";
import { isAbout, Tool } from "./tool.js";

/** @import { Painter } from "./painter.js" */
/** @import { Sheet } from "./sheet.js" */
/** @import { Outlining, Point, Prompt, Shape } from "./types.js" */

/** @typedef {{sheet: Sheet, prompt: Prompt, step: string}} Request */

const RETRY = 250; // milliseconds
const MOST_CLICKS = 64; // that the server takes

/** @type {(shape: Shape) => boolean} A crowd is a region, and not one object. */
const isCrowd = (shape) => shape.ignored === "crowd";

/** @type {(shape: Shape) => boolean} A person's outline or turn is never replaced. */
const isOpen = (shape) =>
  !isCrowd(shape) && !shape.corners && (!shape.outline?.length || !!shape.outline_by_model);

export class Outliner extends Tool {
  movesShapes = false;
  /** @type {Request[]} */
  #waiting = [];
  #note = ""; // what the server is doing meanwhile

  get hint() {
    const shape = this.editor.single;
    if (this.#note || this.#waiting.length > 1) {
      return `${counted(this.#waiting.length, "box", "boxes")} to outline. ${this.#note}`;
    }
    if (!shape || !isOpen(shape))
      return "Drag a box around an object, or point at one and press O.";
    return "Click adds to the outline, and right-click takes from it. Esc is done.";
  }

  grips() {
    return []; // they would be in the way of clicks
  }

  /** @param {Shape} shape */
  drew(shape) {
    this.outline([shape]);
  }

  /** @param {Shape[]} shapes */
  outline(shapes) {
    const open = shapes.filter(isOpen);
    if (shapes.length && !open.length) {
      const kept = "Its own shape is kept. Shift O makes it a plain box, which can be outlined.";
      toast(shapes.every(isCrowd) ? "A crowd is not one object, so it gets no outline." : kept);
    }
    this.editor.select(shapes);
    this.editor.sheet?.accept(open);
    // Clicks may have shaped a model's outline. Only a shape that is meant alone, and whose clicks
    // are not known, begins again from its box.
    const bare = this.editor.selection
      .filter(isOpen)
      .filter((shape) => !shape.outline?.length || (shapes.length === 1 && !shape.prompt));
    this.#ask(bare.map((shape) => ({ ...shape, prompt: { box: shape.box, clicks: [] } })));
  }

  /** @type {Tool["click"]} */
  click(at, how) {
    const shape = this.editor.single;
    if (!shape || !isOpen(shape) || !isAbout(shape, at)) return false;
    const { box, clicks } = shape.prompt ?? { box: shape.box, clicks: [] };
    const [x, y] = this.editor.view.inside(at);
    const all = [...clicks, { x, y, adds: how === "plain" }].slice(-MOST_CLICKS);
    this.#ask([{ ...shape, prompt: { box, clicks: all } }]);
    return true;
  }

  /** @param {Painter} painter */
  paint(painter) {
    const clicks = this.editor.single?.prompt?.clicks ?? [];
    for (const { x, y, adds } of clicks) painter.sign([x, y], adds);
  }

  /**
   * Gives shapes their prompts now and their outlines later, as one step for undo.
   * @param {(Shape & {prompt: Prompt})[]} shapes
   */
  #ask(shapes) {
    const { sheet } = this.editor;
    if (!sheet) return;
    const step = `outline ${performance.now()}`;
    sheet.replace(shapes, step);
    const isIdle = !this.#waiting.length;
    this.#waiting.push(...shapes.map(({ prompt }) => ({ sheet, prompt, step })));
    if (isIdle) this.#work();
  }

  async #work() {
    try {
      for (; this.#waiting[0]; this.#waiting.shift()) await this.#outline(this.#waiting[0]);
    } catch (error) {
      this.#waiting = [];
      toast(error);
    }
    this.#note = "";
    this.editor.redraw();
  }

  /**
   * Outlines the shape that has this prompt, unless it is edited, undone or deleted meanwhile.
   * @param {Request} request
   */
  async #outline({ sheet, prompt, step }) {
    const asker = () => sheet.now.shapes.find((shape) => shape.prompt === prompt);
    while (asker()) {
      /** @type {Outlining} */
      const answer = await call(`pictures/${sheet.id}/outline`, prompt);
      if (answer.state === "failed") throw new Error(`There are no outlines: ${answer.note}`);
      this.#note = answer.state === "waiting" ? answer.note : "";
      this.editor.redraw();
      if (answer.state === "done") {
        const [shape, outline] = [asker(), answer.outline.map(paired)];
        const change = { outline, box: answer.box, outline_by_model: outline.length > 0 };
        if (shape) sheet.replace([{ ...shape, ...change }], step);
        if (shape && !outline.length) toast("No object is seen there. Click on it.");
        return;
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY));
    }
  }
}

/** @type {(flat: number[]) => Point[]} */
const paired = (flat) => flat.flatMap((x, n) => (n % 2 ? [] : [[x, flat[n + 1] ?? 0]]));
