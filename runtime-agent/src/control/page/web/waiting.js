// The calls that wait. Cards are only added at the end, and only the operator removes any.

import { complain, read, send } from "./api.js";
import { ask } from "./ask.js";
import { Card, describeFate } from "./card.js";
import { announce, field, find, say, several, visible } from "./dom.js";

/**
 * @typedef {import("./card.js").Call} Call
 * @typedef {{matching: number, deniable: number, first: string[], votes: Record<string, number>, principals: [string, number][], tools: [string, number][]}} Waiting
 */

const AT_A_TIME = 10;
const KEPT = `decided:${location.pathname}`;

/** @type {Map<string, Card>} */
const cards = new Map();
let most = AT_A_TIME;
let deniable = 0;
/** Goes up whenever the operator empties the list, so that an answer to an older question is dropped. */
let generation = 0;

const filter = () => ({ principal: field("#of-principal").value, tool: field("#of-tool").value });

function keep() {
  const kept = [...cards.values()].flatMap((card) => card.kept() ?? []);
  field("#clear").disabled = !kept.some(({ ending }) => ending);
  try {
    sessionStorage.setItem(KEPT, JSON.stringify(kept));
  } catch {
    // The browser's quota is spent. The timeline has the results too.
    sessionStorage.removeItem(KEPT);
  }
}

/** @type {(handle: string, call: Call) => Card} */
function add(handle, call) {
  const card = cards.get(handle) ?? new Card(handle, call, keep);
  if (!cards.has(handle)) find("#calls").append(card.node);
  cards.set(handle, card);
  return card;
}

/** @type {(isUnwanted: (card: Card) => boolean) => void} */
function remove(isUnwanted) {
  generation += 1;
  for (const card of [...cards.values()].filter(isUnwanted)) {
    card.node.remove();
    cards.delete(card.handle);
  }
  keep();
}

/** Brings back the decided cards that this tab had before a reload. */
export async function restore() {
  /** @type {import("./card.js").Kept[]} */
  const kept = JSON.parse(sessionStorage.getItem(KEPT) ?? "[]");
  for (const { handle, call, ending, isUnanswered } of kept) {
    // One that still waits is decided only with its whole arguments in sight.
    /** @type {{call?: Call}} */
    const now = ending ? {} : await read(`calls/${handle}`).catch(() => ({}));
    const card = add(handle, now.call ?? call);
    card.isUnanswered = isUnanswered;
    if (ending) card.end(ending);
  }
  keep();
}

export function forget() {
  remove(() => true);
}

/** @type {(handle: string) => Promise<void>} */
export async function goTo(handle) {
  /** @type {{call?: Call, fate?: import("./card.js").Fate}} */
  const { call, fate } = await read(`calls/${handle}`);
  const node = call ? add(handle, call).node : cards.get(handle)?.node;
  if (fate && !node) announce(describeFate(fate).headline);
  node?.classList.add("linked");
  node?.focus();
}

/** @type {(id: string, counts: [string, number][]) => void} */
function offer(id, counts) {
  const select = /** @type {HTMLSelectElement} */ (find(id));
  const options = new Map([...select.options].slice(1).map((option) => [option.value, option]));
  for (const [name] of counts)
    options.set(name, options.get(name) ?? select.appendChild(new Option(visible(name), name)));
  const byName = new Map(counts);
  for (const [name, option] of options) say(option, `${name} (${byName.get(name) ?? 0})`);
}

export async function showWaiting() {
  const asked = generation;
  const shown = [...cards.values()];
  const open = shown.filter((card) => !card.ending).map((card) => card.handle);
  /** @type {Waiting} */
  const waiting = await read("waiting", { ...filter(), most: String(most), shown: open.join(",") });
  const wanted = waiting.first.filter((handle) => !cards.has(handle));
  /** @type {{call?: Call}[]} */
  const fetched = await Promise.all(wanted.map((handle) => read(`calls/${handle}`)));
  if (asked !== generation) return;
  for (const [index, { call }] of fetched.entries()) if (call) await add(wanted[index], call).update(0);
  await Promise.all(shown.map((card) => card.update(waiting.votes[card.handle])));

  offer("#of-principal", waiting.principals);
  offer("#of-tool", waiting.tools);
  deniable = waiting.deniable;
  field("#deny-all").disabled = deniable === 0;
  const more = waiting.matching - waiting.first.length;
  say(
    find("#waiting-note"),
    more ? `${several(more, "more call")} waiting.` : waiting.matching ? "" : "No calls are waiting.",
  );
  find("#more").hidden = more === 0;
}

async function denyAll() {
  const { principal, tool } = filter();
  const which = `${tool ? ` of ${tool}` : ""}${principal ? ` by ${principal}` : ""}`;
  const answers = await ask({
    title: `Deny ${several(deniable, "call")}${which}?`,
    text: "Those that have come meanwhile are denied too. One whose outcome is unknown is left.",
    verb: "Deny them",
    questions: ["reason"],
  });
  if (!answers) return;
  /** @type {{denied: {handle: string}[]}} */
  const { denied } = await send({
    "deny-all": { principal: principal || null, tool: tool || null, reason: answers.reason },
  });
  const handles = new Set(denied.map(({ handle }) => handle));
  remove((card) => handles.has(card.handle));
  announce(`Denied ${several(denied.length, "call")}${which}.`);
}

for (const id of ["#of-principal", "#of-tool"])
  find(id).onchange = () => {
    most = AT_A_TIME;
    remove((card) => !card.kept());
  };
find("#more").onclick = () => {
  most += AT_A_TIME;
};
find("#clear").onclick = () => remove((card) => card.ending !== undefined);
find("#deny-all").onclick = () => denyAll().catch(complain);
