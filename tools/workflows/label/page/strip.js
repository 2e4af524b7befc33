// The strip of thumbnails and its filters. Only the rows that are in view exist.

import { counted, find, make, part, refill, say, toast } from "./dom.js";

/** @import { Desk } from "./desk.js" */
/** @import { Entry } from "./types.js" */
/** @import { Project } from "./project.js" */

const ROW = 124; // pixels, as in style.css
const LOADING = 2; // thumbnails at a time: a browser has six connections, and saves need one
const BADGES = { todo: "", begun: "begun", done: "✓", damaged: "damaged" };

export class Strip {
  /** @type {Entry[]} those that pass the filters */
  #entries = [];
  /** @type {Map<string, HTMLButtonElement>} */
  #rows = new Map();
  #loading = 0;
  #listed = "";
  /** @type {string | null} */
  #current = null;
  #scroller = part("strip");
  #classes = find("filter-class", HTMLSelectElement);
  #filters = find("filters", HTMLFormElement);
  #project;
  #desk;

  /**
   * @param {Project} project
   * @param {Desk} desk
   */
  constructor(project, desk) {
    this.#project = project;
    this.#desk = desk;
    this.#scroller.addEventListener("scroll", () => this.#fill());
    new ResizeObserver(() => this.#fill()).observe(this.#scroller);
    this.#filters.addEventListener("input", () => {
      this.#scroller.scrollTop = 0;
      this.render();
    });
    this.#filters.addEventListener("submit", (event) => event.preventDefault());
    project.addEventListener("change", () => this.render());
    desk.addEventListener("change", () => this.render());
  }

  /** Whether the person has picked pictures to go through, in place of the varied order. */
  get isPicked() {
    const { status, label, text } = this.#filter();
    return status === "done" || !!label || !!text;
  }

  /**
   * Opens the picture before or after the open one, which itself need not pass the filters.
   * @param {1 | -1} step
   */
  go(step) {
    const all = [...this.#project.pictures.values()];
    const passing = new Set(this.#entries);
    const place = all.findIndex((entry) => entry.id === this.#desk.id);
    const side = step > 0 ? all.slice(place + 1) : all.slice(0, place).reverse();
    const next = side.find((entry) => passing.has(entry));
    if (next) this.#desk.open(next.id);
    else toast(`This is the ${step > 0 ? "last" : "first"} picture of the strip.`);
  }

  render() {
    const { classes, session, clock } = this.#project.state;
    const chosen = this.#classes.value;
    refill(this.#classes, classes, () => [
      new Option("Any class", ""),
      ...classes.map((name) => new Option(name, name, false, name === chosen)),
    ]);
    const { status, label, text } = this.#filter();
    const listed = JSON.stringify([session, clock, status, label, text]);
    if (listed !== this.#listed) {
      this.#listed = listed;
      this.#entries = [...this.#project.pictures.values()].filter(
        (entry) =>
          (status === "all" || (entry.status === "done") === (status === "done")) &&
          (!label || entry.counts.some(([name]) => name === label)) &&
          entry.name.toLowerCase().includes(text),
      );
      part("rows").style.height = `${this.#entries.length * ROW}px`;
      say("strip-empty", !this.#entries.length && "No picture passes these filters.");
    }
    if (this.#current !== this.#desk.id) this.#reveal();
    this.#fill();
  }

  #filter() {
    const form = new FormData(this.#filters);
    const [status = "all", label = "", text = ""] = ["status", "label", "text"].map(
      (name) => `${form.get(name) ?? ""}`,
    );
    return { status, label, text: text.trim().toLowerCase() };
  }

  #reveal() {
    this.#current = this.#desk.id;
    const top = ROW * this.#entries.findIndex((entry) => entry.id === this.#current);
    const { scrollTop, clientHeight } = this.#scroller;
    if (top >= 0 && (top < scrollTop || top + ROW > scrollTop + clientHeight)) {
      this.#scroller.scrollTop = top - (clientHeight - ROW) / 2;
    }
  }

  #fill() {
    const first = Math.max(0, Math.floor(this.#scroller.scrollTop / ROW) - 1);
    const shown = this.#entries.slice(first, first + this.#scroller.clientHeight / ROW + 3);
    for (const [id, row] of this.#rows) {
      if (shown.some((entry) => entry.id === id)) continue;
      row.remove();
      this.#rows.delete(id);
    }
    shown.forEach((entry, place) => {
      const row = this.#rows.get(entry.id) ?? this.#addRow(entry);
      const boxes = entry.counts.reduce((sum, [, count]) => sum + count, 0);
      row.style.top = `${(first + place) * ROW}px`;
      row.dataset.status = entry.status;
      row.dataset.badge = `${BADGES[entry.status]} ${boxes || ""}`.trim();
      row.title = `${entry.name}: ${counted(boxes, "box", "boxes")}`;
      row.ariaCurrent = `${entry.id === this.#desk.id}`;
    });
    this.#loadThumbnails();
  }

  /** @param {Entry} entry */
  #addRow({ id, name }) {
    const onclick = () => this.#desk.open(id);
    const caption = make("span", {}, make("bdi", {}, name));
    const row = make("button", { onclick, tabIndex: -1 }, make("img", { alt: "" }), caption);
    this.#rows.set(id, row);
    part("rows").append(row);
    return row;
  }

  #loadThumbnails() {
    for (const [id, row] of this.#rows) {
      const image = row.querySelector("img");
      if (!image || image.src || this.#loading >= LOADING || this.#desk.isLoading) continue;
      this.#loading++;
      image.src = `/api/pictures/${id}/thumbnail`;
      image
        .decode()
        .catch(() => row.classList.add("unreadable"))
        .finally(() => {
          this.#loading--;
          this.#loadThumbnails();
        });
    }
  }
}
