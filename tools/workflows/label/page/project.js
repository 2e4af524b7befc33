// The page's copy of the server's state: the pictures, the classes, and what the models do.

import { call } from "./server.js";

/** @import { Entry, Skeleton, State } from "./types.js" */

const POLL = 1000; // milliseconds
const GOLDEN_ANGLE = 137.508; // keeps the colours of neighbouring classes far apart

/** Sends `change` after each look at the server. */
export class Project extends EventTarget {
  /** @type {Map<string, Entry>} in the order of their names */
  pictures = new Map();
  /** @type {string[]} the open picture and the next ones, for which proposals are made */
  wanted = [];
  /** @type {string | null} why the server cannot be reached */
  trouble = null;
  #latest = Promise.resolve();

  /** @param {State} state */
  constructor(state) {
    super();
    this.state = state;
    this.#take(state);
    this.#poll();
  }

  static async open() {
    return new Project(await call("state", {}));
  }

  get classes() {
    return this.state.classes;
  }

  /** @param {string} label */
  colourOf(label) {
    const place = this.classes.indexOf(label);
    return place < 0 ? "#b4bac4" : `oklch(0.79 0.16 ${(150 + place * GOLDEN_ANGLE) % 360})`;
  }

  /**
   * @param {string} label
   * @returns {Skeleton}
   */
  skeletonOf(label) {
    return this.state.skeletons.find(([name]) => name === label)?.[1] ?? { names: [], links: [] };
  }

  /** Looks at the server, after any look that is under way, so that answers come in order. */
  refresh() {
    this.#latest = this.#latest.then(async () => {
      const { session, clock } = this.state;
      try {
        this.#take(await call("state", { session, since: clock, wanted: this.wanted }));
        this.trouble = null;
      } catch (error) {
        this.trouble = /** @type {Error} */ (error).message;
      }
      this.dispatchEvent(new Event("change"));
    });
    return this.#latest;
  }

  /**
   * Asks the server for a change, and then shows its new state.
   * @param {string} path
   * @param {object} body
   */
  async request(path, body = {}) {
    await call(path, body);
    await this.refresh();
  }

  /** @param {State} state */
  #take(state) {
    if (state.session !== this.state.session) this.pictures.clear();
    for (const entry of state.pictures) this.pictures.set(entry.id, entry);
    this.state = state;
  }

  #poll() {
    setTimeout(async () => {
      if (!document.hidden) await this.refresh();
      this.#poll();
    }, POLL);
  }
}
