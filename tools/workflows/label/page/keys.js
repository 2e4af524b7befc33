// One table of commands serves the keyboard, the buttons that name one, and the sheet of keys.

import { make, part } from "./dom.js";

/**
 * @typedef {object} Command
 * @property {string} text as the sheet of keys has it
 * @property {string[]} keys such as "ctrl+z". Those of a gesture are only words, and have no `run`
 * @property {string[]} [shown] in place of `keys`, where those are too many
 * @property {string} [name] by which a button's `data-command` calls it
 * @property {boolean} [repeats] while the key is held
 * @property {(key: string) => unknown} [run]
 */

const IS_MAC = navigator.platform.startsWith("Mac");
/** @type {Record<string, string>} */
const SIGNS = { ctrl: IS_MAC ? "⌘" : "Ctrl", alt: IS_MAC ? "⌥" : "Alt", escape: "Esc" };

/**
 * Returns such as "ctrl+shift+z". Digits go by their place, which on some keyboards needs Shift,
 * and so do letters where the layout has no Latin ones.
 * @param {KeyboardEvent} event
 */
function chord(event) {
  if (event.getModifierState("AltGraph")) return event.key; // which Windows reports as Ctrl and Alt
  const digit = /^(?:Digit)(\d)$/.exec(event.code)?.[1];
  const isForeign = /^\p{L}$/u.test(event.key) && !/[a-z]/i.test(event.key);
  const letter = isForeign ? /^Key(.)$/.exec(event.code)?.[1] : undefined;
  const key = ((!event.shiftKey && digit) || letter || event.key).toLowerCase();
  const shifts = event.shiftKey && (key.length > 1 || /[a-z]/.test(key));
  const held = [
    (event.ctrlKey || event.metaKey) && "ctrl",
    event.altKey && "alt",
    shifts && "shift",
  ];
  return [...held.filter(Boolean), key].join("+");
}

/**
 * Tells whether a key belongs to the element that has the focus.
 * @param {KeyboardEvent} event
 */
export function isForField({ target, key }) {
  if (!(target instanceof HTMLElement)) return false;
  if (target.matches("input:not([type=range], [type=radio]), select")) return true;
  if (target.matches("input")) return key.startsWith("Arrow");
  return target.matches("button, a") && (key === "Enter" || key === " ");
}

/** @param {Record<string, Command[]>} groups by their headings */
export function addCommands(groups) {
  const commands = Object.values(groups).flat();
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && event.target instanceof HTMLElement) event.target.blur();
    if (isForField(event) || (document.querySelector("dialog[open]") && event.key !== "?")) return;
    const key = chord(event);
    const command = commands.find((one) => one.run && one.keys.includes(key));
    if (!command) return;
    event.preventDefault();
    if (command.repeats || !event.repeat) command.run?.(key);
  });
  addEventListener("click", ({ target, detail }) => {
    if (!(target instanceof Element)) return;
    const name = target.closest("[data-command]")?.getAttribute("data-command");
    commands.find((one) => name && one.name === name)?.run?.("");
    // What the mouse has used gives the keys back, or Enter would press it again.
    const focused = document.activeElement;
    const isDone = focused?.matches("button, a, [type=range], [type=radio]");
    if (detail && isDone && focused instanceof HTMLElement) focused.blur();
  });
  addEventListener("change", ({ target }) => target instanceof HTMLSelectElement && target.blur());
  part("keys").addEventListener("close", () => {
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  });
  part("key-groups").append(
    ...Object.entries(groups).map(([heading, members]) =>
      make("section", {}, make("h3", {}, heading), make("dl", {}, ...members.flatMap(rowOf))),
    ),
  );
}

/** @param {Command} command */
function rowOf({ text, keys, shown = keys }) {
  /** @param {string} word */
  const spelt = (word) => SIGNS[word] ?? word.charAt(0).toUpperCase() + word.slice(1);
  const signs = shown.map((key) =>
    make(
      "kbd",
      {},
      key
        .split(/\+(?!$)/)
        .map(spelt)
        .join(" "),
    ),
  );
  return [make("dt", {}, text), make("dd", {}, ...signs)];
}
