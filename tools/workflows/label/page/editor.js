// The canvas: what the pointer does to the open picture's shapes, and what is selected.

import { area, clamp, KINDS } from "./box.js";
import { gripsOf, Painter } from "./painter.js";
import { keyed } from "./sheet.js";
import { View } from "./view.js";

/** @import { Box, Point, Shape } from "./types.js" */
/** @import { Grip } from "./box.js" */
/** @import { Pixels } from "./pixels.js" */
/** @import { Sheet } from "./sheet.js" */

/**
 * A press of the pointer. `follow` gives the shapes as they would be if it were let go there.
 * @typedef {object} Gesture
 * @property {Point} from on the screen
 * @property {string} cursor
 * @property {(at: Point) => Shape[]} follow
 * @property {(shapes: Shape[]) => void} drop ends a drag
 * @property {() => void} click ends a press that went nowhere
 * @property {Shape[]} [draft] set once it has become a drag
 */

const REACH = 6; // pixels of the screen within which a grip or a side is hit
const DRAG = 3; // the pixels that make a press a drag, and that a new shape must span
const MOST_CAPTIONS = 100; // among more shapes in view, only the active ones are named
const ZOOM_SPEED = 0.0018; // for each pixel of the wheel; a pinch sends far smaller numbers

/** Sends `change` when its selection or its view has changed, and `classless` for want of one. */
export class Editor extends EventTarget {
  view = new View();
  /** @type {Sheet | null} */
  sheet = null;
  /** @type {Shape["kind"]} that a drag draws */
  kind = "box";
  /** @type {string | null} the class that a drag draws */
  label = null;
  threshold = 0.5;
  showsShapes = true;
  showsCaptions = true;
  showsCrosshair = true;
  isPanning = false; // while the space bar is down
  /** @type {{box: Box, suggested: Box | null} | null} */
  spotlight = null;
  /** @type {Pixels | null} */
  #pixels = null;
  /** @type {Set<number>} */
  #selected = new Set();
  /** @type {Point | null} */
  #pointer = null;
  /** @type {Gesture | null} */
  #gesture = null;
  /** @type {Shape[]} */
  #clipboard = [];
  #frame = 0;
  #canvas;
  #colourOf;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {(label: string) => string} colourOf
   */
  constructor(canvas, colourOf) {
    super();
    this.#canvas = canvas;
    this.#colourOf = colourOf;
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", (event) => this.#release(event));
    canvas.addEventListener("pointercancel", () => this.cancel());
    canvas.addEventListener("pointerleave", () => {
      this.#pointer = null;
      this.redraw();
    });
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    new ResizeObserver(() => {
      this.#measure();
      this.#draw();
    }).observe(canvas);
  }

  /**
   * Shows a picture, or none. The same picture keeps its zoom.
   * @param {Sheet | null} sheet
   * @param {Pixels | null} pixels
   */
  show(sheet, pixels) {
    const isSame = sheet?.id === this.sheet?.id;
    this.sheet = sheet;
    this.#pixels = pixels;
    this.#gesture = null;
    this.#selected.clear();
    if (sheet && !isSame) {
      this.view.picture = [sheet.width, sheet.height];
      this.view.isFitted = true;
      this.#measure();
    }
    this.redraw();
  }

  get shapes() {
    return this.showsShapes ? (this.sheet?.visible(this.threshold) ?? []) : [];
  }

  get selection() {
    return this.shapes.filter((shape) => this.#selected.has(shape.key));
  }

  /** What a key acts on: the selection, or else the shape under the pointer. */
  get targets() {
    const hovered = this.#hovered();
    return this.selection.length || !hovered ? this.selection : [hovered];
  }

  get isBusy() {
    return this.#gesture !== null;
  }

  /** @param {Shape[]} shapes */
  select(shapes) {
    this.#selected = new Set(shapes.map((shape) => shape.key));
    this.redraw();
  }

  /**
   * Selects the next shape from left to right, and brings it into view.
   * @param {number} step
   */
  selectNext(step) {
    const shapes = this.shapes.toSorted((a, b) => a.box[0] - b.box[0]);
    const place = shapes.findIndex((shape) => this.#selected.has(shape.key));
    const next = shapes.at(place < 0 ? Math.min(step, 0) : (place + step) % shapes.length);
    if (next && !this.view.isFitted) this.view.focus(next.box);
    this.select(next ? [next] : []);
  }

  /** Gives up the drag that is under way, or else the selection. */
  cancel() {
    if (!this.#gesture) this.#selected.clear();
    this.#gesture = null;
    this.redraw();
  }

  /** @param {string} label for new shapes, and for the selected ones */
  useClass(label) {
    this.label = label;
    const others = this.selection.filter((shape) => shape.label !== label);
    this.sheet?.replace(others.map((shape) => ({ ...shape, label })));
    this.redraw();
  }

  /**
   * Moves the selection, or with `resizes` its last corner, by pixels of the picture.
   * @param {Point} by
   * @param {boolean} resizes
   */
  nudge(by, resizes) {
    const { selection } = this;
    const pulled = (/** @type {Shape} */ shape) =>
      KINDS[shape.kind].grips(shape)[2]?.pull(by, this.view.picture) ?? shape;
    const edited = resizes ? selection.map(pulled) : this.#moved(selection, by);
    if (edited.every(hasArea)) this.sheet?.replace(edited, `nudge ${[...this.#selected]}`);
  }

  copy() {
    if (this.targets.length) this.#clipboard = this.targets;
  }

  /**
   * Adds copies of shapes, beside their originals if those are in this picture.
   * @param {Shape[]} originals
   */
  paste(originals = this.#clipboard) {
    const shift = this.shapes.some((shape) => originals.includes(shape)) ? 12 / this.view.scale : 0;
    const plain = originals.map(({ kind, label, box }) => keyed({ kind, label, box, score: null }));
    const [width, height] = this.view.picture;
    const fitting = plain.filter(({ box }) => box[2] <= width && box[3] <= height);
    if (!fitting.length) return;
    const copies = this.#moved(fitting, [shift, shift]);
    this.sheet?.add(copies);
    this.select(copies);
  }

  /** @param {number} factor */
  zoom(factor) {
    this.view.zoom(factor, this.#pointer ?? undefined);
    this.redraw();
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #measure() {
    const { width, height } = this.#canvas.getBoundingClientRect();
    this.view.resize([width, height]);
  }

  /**
   * @param {MouseEvent} event
   * @returns {Point}
   */
  #placeOf(event) {
    const { left, top } = this.#canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** Returns the shapes under the pointer, the smallest first. */
  #under() {
    if (!this.#pointer) return [];
    const at = this.view.toPicture(this.#pointer);
    return this.shapes
      .filter((shape) => KINDS[shape.kind].holds(shape, at, REACH / this.view.scale))
      .sort((a, b) => area(a.box) - area(b.box));
  }

  #hovered() {
    return this.#under()[0];
  }

  /**
   * Returns the grip under the pointer. A selected shape has one all along its sides.
   * @returns {{shape: Shape, grip: Grip} | undefined}
   */
  #grip() {
    const hovered = this.#hovered();
    if (!this.#pointer || !hovered) return undefined;
    const at = this.view.toPicture(this.#pointer);
    const reach = REACH / this.view.scale;
    const distance = (/** @type {Grip} */ grip) =>
      Math.hypot(grip.at[0] - at[0], grip.at[1] - at[1]);
    for (const shape of [...this.selection, hovered]) {
      const [near] = gripsOf(shape, this.view)
        .filter((one) => distance(one) <= reach)
        .sort((a, b) => distance(a) - distance(b));
      const isSelected = this.#selected.has(shape.key);
      const grip = near ?? (isSelected ? KINDS[shape.kind].edge(shape, at, reach) : undefined);
      if (grip) return { shape, grip };
    }
    return undefined;
  }

  #isOverSelection() {
    return this.#under().some((shape) => this.#selected.has(shape.key));
  }

  /**
   * Moves shapes together, no further than the picture's edge.
   * @param {Shape[]} shapes
   * @param {Point} by
   */
  #moved(shapes, [dx, dy]) {
    const [width, height] = this.view.picture;
    for (const { box } of shapes) {
      dx = clamp(dx, -box[0], width - box[2]);
      dy = clamp(dy, -box[1], height - box[3]);
    }
    return shapes.map((shape) => KINDS[shape.kind].moved(shape, [dx, dy]));
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (!this.sheet || this.#gesture) return;
    this.#canvas.setPointerCapture(event.pointerId);
    this.#pointer = this.#placeOf(event);
    const pans = event.button !== 0 || this.isPanning;
    this.#gesture = pans ? this.#panning(this.#pointer) : this.#editing(this.#pointer, event);
    this.redraw();
  }

  /**
   * @param {Point} from
   * @returns {Gesture}
   */
  #panning(from) {
    let last = from;
    const follow = (/** @type {Point} */ at) => {
      this.view.pan([at[0] - last[0], at[1] - last[1]]);
      last = at;
      return [];
    };
    return { from, cursor: "grabbing", follow, drop() {}, click() {} };
  }

  /**
   * Returns what a press begins: to pull a grip, to move the selection, or else to draw.
   * @param {Point} from
   * @param {PointerEvent} event
   * @returns {Gesture}
   */
  #editing(from, event) {
    const start = this.view.toPicture(from); // in the picture, so that zooming meanwhile is safe
    const shift = (/** @type {Point} */ at) => {
      const [x, y] = this.view.toPicture(at);
      return /** @type {Point} */ ([x - start[0], y - start[1]]);
    };
    const click = () => this.#click(event.ctrlKey || event.metaKey || event.shiftKey);
    const drop = (/** @type {Shape[]} */ shapes) => this.sheet?.replace(shapes.filter(hasArea));
    const held = event.shiftKey ? undefined : this.#grip();
    if (held) {
      const follow = (/** @type {Point} */ at) => [held.grip.pull(shift(at), this.view.picture)];
      return { from, cursor: held.grip.cursor, follow, drop, click };
    }
    if (!event.shiftKey && this.#isOverSelection()) {
      const { selection } = this;
      return {
        from,
        cursor: "move",
        follow: (at) => this.#moved(selection, shift(at)),
        drop,
        click,
      };
    }
    const { key } = keyed({ ...KINDS[this.kind].span(start, start), label: "", score: null });
    return {
      from,
      cursor: "crosshair",
      click,
      follow: (at) => {
        const [first, last] = [this.view.inside(start), this.view.inside(this.view.toPicture(at))];
        return [
          { ...KINDS[this.kind].span(first, last), key, label: this.label ?? "", score: null },
        ];
      },
      drop: (shapes) => this.#add(shapes),
    };
  }

  /** @param {Shape[]} drawn */
  #add(drawn) {
    const least = Math.min(1, DRAG / this.view.scale);
    if (drawn.some(({ box }) => Math.min(box[2] - box[0], box[3] - box[1]) < least)) return;
    this.#selected.clear();
    this.showsShapes = true;
    if (this.label) this.sheet?.add(drawn);
    else this.dispatchEvent(new Event("classless"));
  }

  /**
   * Selects the smallest shape under the pointer, and at each further click the next larger.
   * @param {boolean} adds
   */
  #click(adds) {
    const under = this.#under();
    if (adds) {
      if (under[0] && !this.#selected.delete(under[0].key)) this.#selected.add(under[0].key);
      return;
    }
    const place = under.findIndex((shape) => this.#selected.has(shape.key));
    const next = under[(place + 1) % under.length];
    this.select(next ? [next] : []);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const at = this.#placeOf(event);
    const gesture = this.#gesture;
    this.#pointer = at;
    if (gesture) {
      const distance = Math.hypot(at[0] - gesture.from[0], at[1] - gesture.from[1]);
      if (gesture.draft || distance >= DRAG) gesture.draft = gesture.follow(at);
    }
    this.redraw();
  }

  /** @param {PointerEvent} event */
  #release(event) {
    this.#move(event);
    const gesture = this.#gesture;
    this.#gesture = null;
    if (gesture?.draft) gesture.drop(gesture.draft);
    else gesture?.click();
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 33;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) this.view.pan([-across, -down]);
    else {
      const turn = clamp(down * (event.ctrlKey ? 5 : 1), -240, 240);
      this.view.zoom(Math.exp(-turn * ZOOM_SPEED), this.#placeOf(event));
    }
    this.redraw();
  }

  #cursor() {
    if (!this.sheet) return "default";
    if (this.#gesture) return this.#gesture.cursor;
    if (this.isPanning) return "grab";
    return this.#grip()?.grip.cursor ?? (this.#isOverSelection() ? "move" : "crosshair");
  }

  #draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const canvas = this.#canvas;
    const [width, height] = this.view.screen;
    const [across, down] = [
      Math.round(width * devicePixelRatio),
      Math.round(height * devicePixelRatio),
    ];
    if (canvas.width !== across || canvas.height !== down) {
      Object.assign(canvas, { width: across, height: down });
    }
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.setTransform(across / width, 0, 0, down / height, 0, 0);
    context.clearRect(0, 0, width, height);
    this.#pixels?.draw(context, this.view, () => this.redraw());
    canvas.style.cursor = this.#cursor();
    this.#drawShapes(new Painter(context, this.view));
    this.dispatchEvent(new Event("change"));
  }

  /** @param {Painter} painter */
  #drawShapes(painter) {
    const draft = this.#gesture?.draft ?? [];
    const drafted = new Set(draft.map((shape) => shape.key));
    const hovered = this.#gesture?.draft ? undefined : this.#hovered();
    const resting = this.shapes.filter(
      (shape) => !drafted.has(shape.key) && this.view.shows(shape.box),
    );
    const active = resting.filter((shape) => shape === hovered || this.#selected.has(shape.key));
    const colour = (/** @type {Shape} */ shape) => this.#colourOf(shape.label);
    for (const shape of resting) painter.shape(shape, colour(shape), active.includes(shape));
    for (const shape of this.showsCaptions && resting.length <= MOST_CAPTIONS ? resting : []) {
      if (!active.includes(shape)) painter.caption(shape, colour(shape), resting);
    }
    if (this.spotlight) painter.spotlight(this.spotlight.box, this.spotlight.suggested);
    for (const shape of active) {
      painter.caption(shape, colour(shape), []);
      painter.grips(shape, this.#selected.has(shape.key) ? "#fff" : colour(shape));
    }
    const isAiming = this.#gesture ? draft.length === 1 : this.#canvas.style.cursor === "crosshair";
    if (this.#pointer && this.showsCrosshair && isAiming) painter.crosshair(this.#pointer);
    for (const shape of draft) painter.shape({ ...shape, score: null }, colour(shape), false);
    if (draft[0] && this.#pointer) {
      const [x1, y1, x2, y2] = draft[0].box;
      const size = `${draft[0].label}  ${Math.round(x2 - x1)} × ${Math.round(y2 - y1)}`;
      painter.tag(size.trim(), [this.#pointer[0] + 12, this.#pointer[1] + 12]);
    }
  }
}

/** @param {Shape} shape */
const hasArea = (shape) => area(shape.box) > 0;
