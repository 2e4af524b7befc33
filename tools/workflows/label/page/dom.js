// Making and finding elements. Names only ever become text nodes, so they stay text.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Returns the element with this id, which must be of this class.
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function find(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`#${id} is no ${kind.name}`);
  return found;
}

/** @param {string} id */
export const part = (id) => find(id, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child instanceof Node || typeof child === "string"));
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * Sets an element's text, and hides it if there is none. The same text keeps its selection.
 * @param {string} id
 * @param {string | false | null | undefined} text
 */
export function say(id, text) {
  const element = part(id);
  element.hidden = !text;
  if (text && element.textContent !== text) element.textContent = text;
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Fills an element anew only if `facts` have changed, so that polling disturbs no click or focus.
 * @param {Element} element
 * @param {unknown} facts
 * @param {() => Node[]} content
 */
export function refill(element, facts, content) {
  const key = JSON.stringify(facts);
  if (shown.get(element) === key) return;
  shown.set(element, key);
  element.replaceChildren(...content());
}

let toastTimer = 0;

/** @param {unknown} message text, or an error */
export function toast(message) {
  say("toast", message instanceof Error ? message.message : `${message}`);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => say("toast", null), 4000);
}

/**
 * Returns such as "1 box" or "1,200 boxes".
 * @param {number} count
 * @param {string} one
 */
export function counted(count, one, several = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : several}`;
}
