// Sends every edit to the server, and knows which are not yet on its disk.

import { call } from "./server.js";

/** @import { Annotation } from "./types.js" */
/** @import { Refusal } from "./server.js" */
/** @import { Sheet } from "./sheet.js" */

const RETRY = 1000; // milliseconds
const CONFLICT = 409;

/** Sends `change` whenever a save begins, ends or fails. */
export class Saver extends EventTarget {
  /** @type {Map<Sheet, Refusal | null>} the unsaved sheets, each with its last failure */
  #unsaved = new Map();
  /** @type {Map<Sheet, Promise<void>>} */
  #sending = new Map();

  get isClean() {
    return this.#unsaved.size === 0;
  }

  /** The sheets that could not be saved, each with the reason. */
  get failures() {
    return [...this.#unsaved].flatMap(([sheet, refusal]) =>
      refusal ? [{ sheet, message: refusal.message, isConflict: refusal.status === CONFLICT }] : [],
    );
  }

  /** @param {Sheet} sheet */
  holds(sheet) {
    return this.#unsaved.has(sheet);
  }

  /** @param {Sheet} sheet */
  save(sheet) {
    this.#mark(sheet, this.#unsaved.get(sheet) ?? null);
    if (!this.#sending.has(sheet)) this.#sending.set(sheet, this.#send(sheet));
  }

  /** Tells whether all is saved, as soon as it is or a save has failed. */
  settled() {
    return new Promise((resolve) => {
      const check = () => {
        if (!this.isClean && !this.failures.length) return;
        this.removeEventListener("change", check);
        resolve(this.isClean);
      };
      this.addEventListener("change", check);
      check();
    });
  }

  /**
   * Ends a conflict by saving this tab's labels over the other's.
   * @param {Sheet} sheet
   */
  async overwrite(sheet) {
    sheet.revision = (await call(`pictures/${sheet.id}`)).revision;
    this.save(sheet);
  }

  /** @param {Sheet} sheet */
  abandon(sheet) {
    this.#unsaved.delete(sheet);
    this.dispatchEvent(new Event("change"));
  }

  /** @param {Sheet} sheet */
  async #send(sheet) {
    // What went unanswered may be on the disk. It is sent again before anything newer, since the
    // server takes a repeat, and would see a conflict in anything else.
    /** @type {Annotation | null} */
    let unanswered = null;
    while (this.#unsaved.has(sheet)) {
      /** @type {Annotation} */
      const annotation = unanswered ?? sheet.now;
      try {
        const body = { annotation, revision: sheet.revision };
        sheet.revision = (await call(`pictures/${sheet.id}`, body, "PUT")).revision;
        unanswered = null;
        if (annotation === sheet.now) this.#unsaved.delete(sheet);
        else this.#unsaved.set(sheet, null);
        this.dispatchEvent(new Event("change"));
      } catch (error) {
        const refusal = /** @type {Refusal} */ (error);
        if (refusal.status === 0) unanswered = annotation;
        this.#mark(sheet, refusal);
        if (refusal.status === CONFLICT) break;
        await new Promise((resolve) => setTimeout(resolve, RETRY));
      }
    }
    this.#sending.delete(sheet);
  }

  /**
   * @param {Sheet} sheet
   * @param {Refusal | null} refusal
   */
  #mark(sheet, refusal) {
    this.#unsaved.set(sheet, refusal);
    this.dispatchEvent(new Event("change"));
  }
}
