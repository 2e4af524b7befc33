// One picture's labels while they are edited, with their history.

import { overlap } from "./geometry.js";

/** @import { Annotation, Opened, Shape } from "./types.js" */

const SAME_OBJECT = 0.5; // the IoU at which a proposal is of an object that has its box
let lastKey = 0;

/**
 * Returns a copy of the shape under a key of its own.
 * @param {Omit<Shape, "key">} shape
 * @returns {Shape}
 */
export const keyed = (shape) => ({ ...shape, key: ++lastKey });

/** Sends `edit` when a person has changed it, which is what gets saved. */
export class Sheet extends EventTarget {
  /** @type {Annotation[]} */
  #past = [];
  /** @type {Annotation[]} */
  #future = [];
  #lastStep = "";

  /**
   * @param {string} id of the picture
   * @param {Opened} opened
   */
  constructor(id, { annotation, revision, width, height }) {
    super();
    this.id = id;
    this.width = width;
    this.height = height;
    this.revision = revision;
    /** @type {Annotation} */
    this.now = { ...annotation, shapes: annotation.shapes.map(keyed) };
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  get isTouched() {
    return this.canUndo || this.canRedo;
  }

  get takesProposals() {
    return !this.now.offered && !this.now.finished;
  }

  /**
   * Returns a person's shapes, and the proposals that reach the threshold.
   * @param {number} threshold
   */
  visible(threshold) {
    return this.now.shapes.filter((shape) => shape.score === null || shape.score >= threshold);
  }

  /**
   * Adds proposals. On an untouched picture that is no edit, so looking at one writes no file.
   * @param {Shape[]} proposals
   */
  offer(proposals) {
    const { shapes } = this.now;
    const fresh = proposals.filter((one) => shapes.every((s) => overlap(s, one) < SAME_OBJECT));
    const change = { shapes: [...shapes, ...fresh.map(keyed)], offered: true };
    if (this.isTouched) this.#commit(change);
    else this.now = { ...this.now, ...change };
  }

  /** @param {Shape[]} shapes */
  add(shapes) {
    this.#commit({ shapes: [...this.now.shapes, ...shapes] });
  }

  /**
   * Puts shapes in the place of those with their keys. An edited proposal becomes the person's.
   * @param {Shape[]} edited
   * @param {string} step edits in a row that name the same step are undone together
   */
  replace(edited, step = "") {
    const byKey = new Map(edited.map((shape) => [shape.key, { ...shape, score: null }]));
    const shapes = this.now.shapes.map((shape) => byKey.get(shape.key) ?? shape);
    if (edited.length) this.#commit({ shapes, corrected: this.#plus("corrected", edited) }, step);
  }

  /** @param {Shape[]} unwanted */
  remove(unwanted) {
    const shapes = this.now.shapes.filter((shape) => !unwanted.includes(shape));
    if (unwanted.length) this.#commit({ shapes, corrected: this.#plus("corrected", unwanted) });
  }

  /** @param {Shape[]} chosen */
  accept(chosen) {
    const accepted = this.#plus("accepted", chosen);
    const shapes = this.now.shapes.map((s) => (chosen.includes(s) ? { ...s, score: null } : s));
    if (accepted > this.now.accepted) this.#commit({ shapes, accepted });
  }

  /**
   * Accepts the proposals that are shown, drops the rest, and marks the picture as done.
   * @param {number} threshold
   */
  finish(threshold) {
    if (this.now.finished) return;
    const kept = this.visible(threshold);
    const shapes = kept.map((shape) => ({ ...shape, score: null }));
    this.#commit({ shapes, accepted: this.#plus("accepted", kept), finished: true });
  }

  reopen() {
    if (this.now.finished) this.#commit({ finished: false });
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  /**
   * Returns a tally with the proposals among these shapes added.
   * @param {"accepted" | "corrected"} tally
   * @param {Shape[]} shapes
   */
  #plus(tally, shapes) {
    return this.now[tally] + shapes.filter((shape) => shape.score !== null).length;
  }

  /** @param {Partial<Annotation>} change */
  #commit(change, step = "") {
    if (!step || step !== this.#lastStep) this.#past.push(this.now);
    this.#lastStep = step;
    this.#future = [];
    this.now = { ...this.now, ...change };
    this.dispatchEvent(new Event("edit"));
  }

  /**
   * @param {Annotation[]} from
   * @param {Annotation[]} to
   */
  #travel(from, to) {
    const target = from.pop();
    if (!target) return;
    to.push(this.now);
    this.now = target;
    this.#lastStep = "";
    this.dispatchEvent(new Event("edit"));
  }
}
