// Makes and finds elements. Text reaches the document only here, as text, and with hidden characters spelt out.

const HIDDEN = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** @type {(text: string) => string} */
export function visible(text) {
  const escaped = (/** @type {string} */ unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(HIDDEN, (hidden) => (hidden === "\n" ? "\\n" : hidden.split("").map(escaped).join("")));
}

/** @type {(selector: string, within?: ParentNode) => HTMLElement} */
export const find = (selector, within = document) =>
  /** @type {HTMLElement} */ (within.querySelector(selector));

/** @type {(selector: string, within?: ParentNode) => HTMLInputElement} */
export const field = (selector, within) => /** @type {HTMLInputElement} */ (find(selector, within));

/** @type {(id: string) => HTMLElement} */
export function copyOf(id) {
  const template = /** @type {HTMLTemplateElement} */ (find(id));
  return /** @type {HTMLElement} */ (template.content.firstElementChild?.cloneNode(true));
}

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
export function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return node;
}

/**
 * A caller's text, which runs in its own direction and reorders nothing around it.
 * @type {(text: string) => HTMLElement}
 */
export const isolated = (text) => make("bdi", "", text);

/**
 * Text that stays the same is left alone, so that it can be selected and is not read aloud again.
 * @type {(node: HTMLElement, text: string) => void}
 */
export function say(node, text) {
  if (node.textContent !== visible(text)) node.textContent = visible(text);
}

/** @type {(node: HTMLElement, text: string) => void} */
export function sayLines(node, text) {
  const shown = (/** @type {string} */ line) => line.split("\t").map(visible).join("\t");
  node.textContent = text.split("\n").map(shown).join("\n");
}

/** @type {(time: string) => string} */
export const when = (time) =>
  new Date(time).toLocaleString(undefined, {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    hourCycle: "h23",
  });

/** @type {(count: number, noun: string) => string} */
export const several = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/**
 * Shows `items` without moving a row: a new one goes at the end, and one that has gone is greyed until its tab is left.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {{template: string, key: (item: T) => string, fill: (row: HTMLElement, item: T) => void}} how
 */
export function showRows(list, items, { template, key, fill }) {
  const rows = /** @type {HTMLElement[]} */ ([...list.children]);
  const gone = new Map(rows.map((row) => [row.dataset.key, row]));
  for (const item of items) {
    const row = gone.get(key(item)) ?? list.appendChild(copyOf(template));
    gone.delete(key(item));
    row.dataset.key = key(item);
    row.classList.remove("gone");
    row.inert = false;
    fill(row, item);
  }
  for (const row of gone.values()) {
    row.classList.add("gone");
    row.inert = true;
  }
}

/**
 * Says at the foot of the page how the operator's last command has ended.
 * @type {(text: string, isBad?: boolean) => void}
 */
export function announce(text, isBad = false) {
  const notice = find("#notice");
  say(find("p", notice), text);
  notice.classList.toggle("failed", isBad);
  notice.hidden = false;
}
