// Setting and lifting switches, and the list of those in force.

import { complain, Refusal, send } from "./api.js";
import { ask } from "./ask.js";
import { announce, find, say, several, showRows, when } from "./dom.js";

/**
 * @typedef {import("./api.js").Switch} Switch
 * @typedef {{tool: string, tag?: string, writes?: boolean, principal?: string, since?: string}} Selector
 * @typedef {{error?: import("./api.js").Problem, running?: number, cancelled?: number, warning?: string}} Result
 */

/** @type {(selector: Selector) => string} */
function describe({ tool, tag, writes, principal }) {
  const tools =
    tool === "*" ? (writes ? "all writes" : "all tools") : writes ? `the writes of ${tool}` : tool;
  return `${tools}${tag ? ` tagged ${tag}` : ""}${principal ? ` for ${principal}` : ""}`;
}

/** @type {(verb: "disable" | "enable", selector: Selector, done: string) => Promise<void>} */
async function flip(verb, selector, done) {
  /** @type {{results: Result[]}} */
  const { results } = await send({ [verb]: selector });
  const error = results.find((result) => result.error)?.error;
  if (error) throw new Refusal({ ...error, hint: "see Switches" });
  const total = (/** @type {"running" | "cancelled"} */ kind) =>
    results.reduce((sum, it) => sum + (it[kind] ?? 0), 0);
  const warning = results.find((result) => result.warning)?.warning;
  const parts = [
    `${done} ${describe(selector)}.`,
    total("cancelled") ? `${several(total("cancelled"), "call")} cancelled.` : "",
    total("running") ? `${several(total("running"), "call")} still running.` : "",
    warning ? `But ${warning}.` : "",
  ];
  announce(parts.join(" ").trim(), warning !== undefined || total("running") > 0);
}

/** @type {(selector: Selector) => Promise<void>} */
export async function stop(selector) {
  const answers = await ask({
    title: `Stop ${describe(selector)}`,
    text: "No such call starts until the switch is lifted.",
    verb: "Stop",
    questions: selector.principal
      ? ["reason", "lasts", "cancel"]
      : ["reason", "principal", "lasts", "cancel"],
  });
  if (!answers) return;
  const principal = selector.principal ?? answers.principal;
  await flip("disable", { ...selector, ...answers, principal }, "Stopped").catch(complain);
}

/** @type {(selector: Selector) => Promise<void>} */
export const lift = (selector) => flip("enable", selector, "Lifted the switch on").catch(complain);

/** @type {(switches: Switch[]) => void} */
export function showSwitches(switches) {
  showRows(find("#switch-list"), switches, {
    template: "#switch",
    key: (it) => JSON.stringify(it),
    fill: (row, { tool, tag, writes, principal, operator, reason, since, until }) => {
      say(find("h3", row), `Stopped: ${describe({ tool, tag, writes, principal })}`);
      say(find(".by", row), `By ${operator} at ${when(since)}${until ? `, until ${when(until)}` : ""}`);
      say(find(".reason", row), reason ?? "");
      find("button", row).onclick = () => lift({ tool, tag, writes, principal, since });
    },
  });
}

find("#stop-writes").onclick = () => stop({ tool: "*", writes: true });
find("#stop-tools").onclick = () => stop({ tool: "*" });
