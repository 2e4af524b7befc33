// The list of classes, with their counts: choosing, adding, renaming and removing.

import { counted, find, make, part, refill, toast } from "./dom.js";

/** @import { Desk } from "./desk.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Project } from "./project.js" */
/** @import { Saver } from "./saver.js" */

export class Classes {
  /** @type {string | null} */
  #renaming = null;
  #field = find("new-class", HTMLInputElement);
  #project;
  #editor;
  #desk;
  #saver;

  /**
   * @param {Project} project
   * @param {Editor} editor
   * @param {Desk} desk
   * @param {Saver} saver
   */
  constructor(project, editor, desk, saver) {
    this.#project = project;
    this.#editor = editor;
    this.#desk = desk;
    this.#saver = saver;
    project.addEventListener("change", () => this.render());
    editor.addEventListener("classless", () => {
      toast("Add a class first, and then draw its boxes.");
      this.#field.focus();
    });
    part("add-class").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#add(this.#field.value.trim()).catch(toast);
    });
  }

  /** @param {number} place */
  choose(place) {
    const name = this.#project.classes[place];
    if (name !== undefined) this.#editor.useClass(name);
    this.render();
    part("classes").children[place]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} step */
  chooseNext(step) {
    const { classes } = this.#project;
    this.choose(
      (classes.indexOf(this.#editor.label ?? "") + step + classes.length) % classes.length,
    );
  }

  /** @param {string | null} name */
  beginRenaming(name = this.#editor.label) {
    this.#renaming = name;
    this.render();
    part("classes").querySelector("input")?.select();
  }

  render() {
    const { classes, pictures } = this.#project;
    const editor = this.#editor;
    if (!classes.includes(editor.label ?? "")) editor.label = classes[0] ?? null;
    const totals = new Map(classes.map((name) => [name, { boxes: 0, pictures: 0 }]));
    for (const entry of pictures.values()) {
      for (const [name, boxes] of entry.counts) {
        const total = totals.get(name);
        if (total) totals.set(name, { boxes: total.boxes + boxes, pictures: total.pictures + 1 });
      }
    }
    part("no-classes").hidden = classes.length > 0;
    part("class-head").hidden = !classes.length;
    refill(find("class-names", HTMLDataListElement), classes, () =>
      classes.map((n) => new Option(n)),
    );
    // A field that is being typed in is left alone.
    const facts = this.#renaming ?? [[...totals], editor.label];
    refill(part("classes"), facts, () =>
      [...totals].map(([name, total], place) => this.#row(name, place, total)),
    );
  }

  /**
   * @param {string} name
   * @param {number} place
   * @param {{boxes: number, pictures: number}} total
   */
  #row(name, place, total) {
    const swatch = make("kbd", { className: "swatch" }, place < 10 ? `${(place + 1) % 10}` : "");
    swatch.style.background = this.#project.colourOf(name);
    if (name === this.#renaming) return make("li", {}, swatch, this.#nameField(name));
    const choice = make(
      "button",
      {
        className: "choice",
        title: `${name}: ${counted(total.boxes, "box", "boxes")} in ${counted(total.pictures, "picture")}`,
        ariaPressed: `${name === this.#editor.label}`,
        onclick: () => this.choose(place),
      },
      swatch,
      make("bdi", {}, name),
      make("span", { className: "count" }, total.pictures.toLocaleString("en")),
      make("span", { className: "count" }, total.boxes.toLocaleString("en")),
    );
    /** @type {(sign: string, title: string, onclick: () => void) => HTMLElement} */
    const tool = (sign, title, onclick) =>
      make("button", { title, ariaLabel: title, onclick }, sign);
    const remove = () => this.#remove(name).catch(toast);
    const tools = make(
      "span",
      { className: "tools" },
      tool("Rename", `Rename ${name}`, () => this.beginRenaming(name)),
      !total.boxes && tool("×", `Remove ${name}`, remove),
    );
    return make("li", {}, choice, tools);
  }

  /** @param {string} name */
  #nameField(name) {
    const field = make("input", { value: name, maxLength: 200, ariaLabel: "The class's new name" });
    field.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      this.#rename(name, field.value.trim()).catch(toast);
      field.blur();
    };
    field.onblur = () => {
      this.#renaming = null;
      this.render();
    };
    return field;
  }

  /** @param {string} name a new class, or one to choose */
  async #add(name) {
    if (!name) return;
    if (!this.#project.classes.includes(name)) await this.#project.request("classes/add", { name });
    this.#field.value = "";
    this.#field.blur();
    this.choose(this.#project.classes.indexOf(name));
  }

  /** @param {string} name */
  async #remove(name) {
    if (!(await this.#saver.settled()))
      throw new Error("A class is removed only when all is saved.");
    await this.#project.request("classes/remove", { name });
    await this.#desk.reload(); // which drops its proposals
  }

  /**
   * @param {string} name
   * @param {string} to
   */
  async #rename(name, to) {
    if (!to || to === name) return;
    if (!(await this.#saver.settled()))
      throw new Error("A class is renamed only when all is saved.");
    const wasChosen = this.#editor.label === name;
    await this.#project.request("classes/rename", { name, to });
    if (wasChosen) this.#editor.label = to;
    await this.#desk.reload();
    this.render();
  }
}
