// Budgets, grants and imported servers.

import { complain, read, send } from "./api.js";
import { announce, find, isolated, make, say, several, showRows, when } from "./dom.js";

/**
 * @typedef {{principal: string, spent: string, share: number | null}} Balance
 * @typedef {{rule: string, max: string, window: string, countsCalls: boolean, isShared: boolean, balances: Balance[], unshown: number}} Budget
 * @typedef {{id: string, tool: string, principal: string | null, when: string | null, max: number | null, used: number, waives: string[], operator: string, until: string}} Grant
 * @typedef {{name: string, status: string, reason?: string, tools: number, leftOut: {name: string, reason: string}[]}} Server
 */

/** @type {(row: HTMLElement, budget: Budget) => void} */
function fillBudget(row, { rule, max, window, countsCalls, isShared, balances, unshown }) {
  say(find("h3", row), `${rule}: ${max}${countsCalls ? " calls" : ""} in ${window}`);
  const bar = (/** @type {Balance} */ { principal, spent, share }) => {
    const meter = /** @type {HTMLMeterElement} */ (make("meter", ""));
    Object.assign(meter, { value: share ?? 1, low: 0.8, high: 0.999, optimum: 0 });
    return make(
      "label",
      "bar",
      make("span", "", `${spent} of ${max}, ${isShared ? "last " : ""}by `, isolated(principal)),
      meter,
    );
  };
  find(".bars", row).replaceChildren(...balances.map(bar));
  say(
    find(".quiet", row),
    unshown ? `${unshown} smaller ones are not shown.` : balances.length ? "" : "Nothing is spent.",
  );
}

/** @type {(row: HTMLElement, grant: Grant) => void} */
function fillGrant(row, grant) {
  const { id, tool, principal, max, used, waives, operator, until } = grant;
  say(find("h3", row), `${tool} for ${principal ?? "any caller"}`);
  say(
    find(".reason", row),
    `${grant.when ? `Where ${grant.when}, it` : "It"} does not wait for ${waives.join(" or ")}.`,
  );
  say(
    find(".by", row),
    `By ${operator}, until ${when(until)}. Used ${max ? `${used} of ${max}` : several(used, "time")}.`,
  );
  find("button", row).onclick = () =>
    send({ revoke: id }).then(() => announce(`Revoked the grant for ${tool}.`), complain);
}

/** @type {(row: HTMLElement, server: Server) => void} */
function fillServer(row, { name, status, reason, tools, leftOut }) {
  say(find("h3", row), `${name}: ${status}`);
  find("h3", row).classList.toggle("bad", status === "down");
  const facts = [
    several(tools, "tool"),
    reason,
    ...leftOut.map((it) => `${it.name} is left out: ${it.reason}`),
  ];
  say(find(".quiet", row), facts.filter(Boolean).join("; "));
}

export async function showLimits() {
  /** @type {{budgets: Budget[], grants: Grant[], servers: Server[]}} */
  const { budgets, grants, servers } = await read("limits");
  showRows(find("#grant-list"), grants, { template: "#grant", key: (it) => it.id, fill: fillGrant });
  showRows(find("#budget-list"), budgets, { template: "#budget", key: (it) => it.rule, fill: fillBudget });
  showRows(find("#server-list"), servers, { template: "#server", key: (it) => it.name, fill: fillServer });
}
