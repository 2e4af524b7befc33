// Which picture is open: loading it, giving it its proposals, and going on to the next.

import { toast } from "./dom.js";
import { Pixels } from "./pixels.js";
import { call } from "./server.js";
import { Sheet } from "./sheet.js";

/** @import { Editor } from "./editor.js" */
/** @import { Opened, Shape } from "./types.js" */
/** @import { Project } from "./project.js" */
/** @import { Saver } from "./saver.js" */

const AHEAD = 2; // pictures that are loaded and proposed for before they are opened
const GLANCE = 400; // milliseconds for which proposals that came late cannot be accepted
const KEPT_SHEETS = 200;

/** Sends `change` when another picture is open, or the open one has changed. */
export class Desk extends EventTarget {
  /** @type {string | null} the open picture, or the one that is being opened */
  id = null;
  /** @type {string | null} why it cannot be shown */
  fault = null;
  isLoading = false;
  isAtEnd = false; // nothing is left to label
  /** @type {Map<string, Sheet>} those that were edited, which keep their history */
  #sheets = new Map();
  /** @type {string[]} */
  #trail = [];
  /** @type {Set<string>} */
  #loadedAhead = new Set();
  #opening = 0;
  #offeredAt = 0;
  #project;
  #editor;
  #saver;

  /**
   * @param {Project} project
   * @param {Editor} editor
   * @param {Saver} saver
   */
  constructor(project, editor, saver) {
    super();
    this.#project = project;
    this.#editor = editor;
    this.#saver = saver;
    project.addEventListener("change", () => {
      this.#lookAhead();
      // Proposals come unasked only to a picture on which nothing has been done.
      if (this.hasWaitingProposals && !this.sheet?.isTouched) this.takeProposals(false);
    });
  }

  /** The labels that may be edited now. */
  get sheet() {
    return this.isLoading ? null : this.#editor.sheet;
  }

  get hasWaitingProposals() {
    const { sheet } = this;
    return !!sheet?.takesProposals && this.#project.state.assistant.ready.includes(sheet.id);
  }

  /** Opens the picture in the address, or else where the work was left. */
  async begin() {
    const { pictures, state } = this.#project;
    const all = [...pictures.values()];
    const first =
      pictures.get(location.hash.slice(1)) ??
      all.find((entry) => entry.status === "begun") ??
      pictures.get(state.queue.next[0] ?? "");
    if (first) return this.open(first.id);
    // Only the server knows which pictures are copies of labelled ones.
    const labelled = all.find((entry) => entry.status !== "todo");
    if (labelled) await this.next();
    const shown = labelled ?? all[0];
    if (shown && !this.id) await this.open(shown.id);
  }

  /** @param {string} id */
  async open(id, leavesTrail = true) {
    if (this.id && this.id !== id && leavesTrail) this.#trail.push(this.id);
    const opening = ++this.#opening;
    Object.assign(this, { id, isLoading: true, isAtEnd: false });
    history.replaceState(null, "", `/#${id}`); // which also takes the token out of the address
    this.#changed();
    const held = this.#sheets.get(id);
    const wasUnsaved = !!held && this.#saver.holds(held);
    try {
      /** @type {Opened} */
      const opened = await call(`pictures/${id}`);
      const pixels = await Pixels.open(id, opened);
      if (opening !== this.#opening) return;
      const isCurrent =
        held && (wasUnsaved || this.#saver.holds(held) || held.revision === opened.revision);
      const sheet = isCurrent ? held : this.#newSheet(id, opened);
      this.#editor.show(sheet, pixels);
      this.fault = null;
    } catch (error) {
      if (opening !== this.#opening) return;
      this.#editor.show(null, null);
      this.fault = /** @type {Error} */ (error).message;
    }
    this.isLoading = false;
    this.#lookAhead();
    this.#changed();
    this.#project.refresh();
  }

  /**
   * Reads the open picture's labels again, and forgets the history of these sheets.
   * @param {Sheet[]} sheets
   */
  async reload(sheets = [...this.#sheets.values()]) {
    for (const sheet of sheets) this.#sheets.delete(sheet.id);
    if (this.id) await this.open(this.id);
  }

  async back() {
    const id = this.#trail.pop();
    if (id) await this.open(id, false);
  }

  /** Opens the next varied picture, and waits for one if none is chosen yet. */
  async next() {
    const opening = this.#opening;
    let [id] = this.#upcoming();
    while (!id && !this.#project.trouble) {
      await this.#saver.settled();
      await this.#project.refresh();
      if (opening !== this.#opening) return;
      [id] = this.#upcoming();
      if (id || this.#project.state.queue.complete) break;
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
    if (id) return this.open(id);
    if (this.#project.trouble) return;
    this.isAtEnd = this.sheet?.now.finished ?? true;
    if (!this.isAtEnd) toast("This is the last picture that is left to label.");
    this.#changed();
  }

  /** Marks the open picture as done, with the proposals that are shown. Tells whether it did. */
  finish() {
    const { sheet } = this;
    if (!sheet || performance.now() - this.#offeredAt < GLANCE) return false;
    if (!this.#editor.showsShapes) {
      this.#editor.showsShapes = true; // nothing is accepted unseen
      this.#editor.redraw();
      return false;
    }
    sheet.finish(this.#editor.threshold);
    return true;
  }

  async takeProposals(isAsked = true) {
    const { sheet } = this;
    if (!sheet) return;
    /** @type {Shape[] | null} */
    const proposals = await call(`pictures/${sheet.id}/proposals`).catch(() => null);
    const isWelcome = isAsked || !(sheet.isTouched || this.#editor.isBusy);
    if (!proposals || sheet !== this.sheet || !sheet.takesProposals || !isWelcome) return;
    sheet.offer(proposals);
    this.#offeredAt = proposals.length ? performance.now() : 0;
    this.#changed();
  }

  /**
   * @param {string} id
   * @param {Opened} opened
   */
  #newSheet(id, opened) {
    const sheet = new Sheet(id, opened);
    if (opened.proposals && sheet.takesProposals) sheet.offer(opened.proposals);
    sheet.addEventListener("edit", () => {
      this.#sheets.delete(id);
      this.#sheets.set(id, sheet);
      for (const old of [...this.#sheets.values()].slice(0, -KEPT_SHEETS)) {
        if (!this.#saver.holds(old)) this.#sheets.delete(old.id);
      }
      this.#saver.save(sheet);
      this.isAtEnd = false;
      this.#changed();
    });
    return sheet;
  }

  /** Returns the server's queue, less what this page knows to be done or has just left. */
  #upcoming() {
    const { next, complete } = this.#project.state.queue;
    const recent = complete ? [] : this.#trail.slice(-AHEAD);
    return next.filter(
      (id) => id !== this.id && !recent.includes(id) && !this.#sheets.get(id)?.now.finished,
    );
  }

  #lookAhead() {
    if (!this.id || this.isLoading) return;
    const ahead = this.#upcoming().slice(0, AHEAD);
    this.#project.wanted = [this.id, ...ahead];
    for (const id of ahead.filter((one) => !this.#loadedAhead.has(one))) {
      call(`pictures/${id}`)
        .then((opened) => Pixels.open(id, opened))
        .catch(() => {}); // it is said when that picture is opened
    }
    this.#loadedAhead = new Set(ahead);
  }

  #changed() {
    this.#editor.redraw();
    this.dispatchEvent(new Event("change"));
  }
}
