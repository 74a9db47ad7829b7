// A call's arguments. A long value is in a box of its own, so it pushes no other out of sight.

import { isolated, make, sayLines, several } from "./dom.js";

/** @typedef {{name: string, kind: "value" | "lines" | "diff", text: string}} Field */

const SHORT = 120;
/** More would make a phone slow, so the rest waits for a tap. */
const AT_FIRST = 20_000;

/** @type {(box: HTMLElement, kind: Field["kind"], text: string) => void} */
function fill(box, kind, text) {
  if (kind !== "diff") return sayLines(box, text);
  const line = (/** @type {string} */ text) => {
    const node = make({ "+": "ins", "-": "del" }[text.charAt(0)] ?? "span", "");
    sayLines(node, text || " ");
    return node;
  };
  box.replaceChildren(...text.split("\n").map(line));
}

/** @type {(field: Field) => HTMLElement[]} */
function value({ name, kind, text }) {
  // Quotes that stand outside the text show where it begins and ends, whichever way it runs.
  if (kind === "value" && text.length <= SHORT)
    return [
      text.startsWith('"') ? make("code", "", '"', isolated(text.slice(1, -1)), '"') : make("code", "", text),
    ];
  const box = make("pre", kind);
  box.tabIndex = 0;
  box.ariaLabel = name;
  fill(box, kind, text.slice(0, AT_FIRST));
  if (text.length <= 2 * SHORT && text.split("\n").length <= 6) return [box];
  const all = make("button", "link", `Show all ${several(text.length, "character")}`);
  all.onclick = () => {
    fill(box, kind, text);
    box.classList.add("whole");
    box.focus();
    all.remove();
  };
  return [box, all];
}

/** @type {(fields: Field[]) => HTMLElement} */
export function showFields(fields) {
  const row = (/** @type {Field} */ field) =>
    make("div", "", make("dt", "", isolated(field.name)), make("dd", "", ...value(field)));
  return make("dl", "fields", ...fields.map(row));
}
