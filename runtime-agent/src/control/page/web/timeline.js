// What has happened, the newest first. It changes only when the operator asks.

import { explain, Refusal, read } from "./api.js";
import { copyOf, field, find, isolated, make, say, several, when } from "./dom.js";
import { showFields } from "./fields.js";
import { stop } from "./switches.js";

/**
 * @typedef {import("./fields.js").Field} Field
 * @typedef {{seq: number, time: string, tool: string | null, principal: string | null, verdict: string, isBad: boolean, remarks: string, gist: [string, string][], fields: Field[], result: string | null, journal: string | null, traceId: string | null}} Row
 */

const ENOUGH = 20;
/** @type {Record<string, string>} */
const CAUTIONS = {
  altered: "ALTERED: this is not what the journal was given.",
  erased: "Its entry in the journal is erased.",
  partial: "Some of its arguments are left out, cut or redacted.",
};

/** The search that is shown, and where its next page starts. */
let search = { query: {}, through: "" };

/** @type {(node: HTMLElement, row: Row) => void} */
function open(node, { seq, principal, remarks, fields, result, journal, traceId }) {
  /** @type {Field[]} */
  const results = result === null ? [] : [{ name: "The result", kind: "lines", text: result }];
  find(".arguments", node).replaceChildren(showFields([...fields, ...results]));
  say(find(".caution", node), CAUTIONS[journal ?? ""] ?? "");
  say(
    find(".remarks", node),
    [remarks, `record ${seq}`, traceId && `trace ${traceId}`].filter(Boolean).join("; "),
  );
  if (principal === null) return find(".buttons", node)?.remove();
  find(".only", node).onclick = () => showTimelineOf(principal);
  find(".stop", node).onclick = () => stop({ tool: "*", principal });
}

/** @type {(row: Row) => HTMLElement} */
function line(row) {
  const node = copyOf("#record");
  say(find("time", node), when(row.time));
  say(find(".tool", node), row.tool ?? "");
  say(find(".principal", node), row.principal ?? "");
  say(find(".verdict", node), row.verdict);
  find(".verdict", node).classList.toggle("bad", row.isBad || row.journal === "altered");
  find(".gist", node).append(
    ...row.gist.map(([name, value]) => make("span", "", isolated(name), ": ", isolated(value), " ")),
  );
  node.ontoggle = () => open(node, row);
  return node;
}

async function showOlder() {
  const own = search;
  const [list, note] = [find("#records"), find("#timeline-note")];
  const before = list.childElementCount;
  find("#older").hidden = true;
  say(note, "Searching…");
  try {
    // A search of a long chain answers with what it has so far.
    do {
      /** @type {{rows: Row[], next: number | null, missing: number}} */
      const { rows, next, missing } = await read("timeline", { ...own.query, through: own.through });
      if (own !== search) return;
      list.append(...rows.map(line));
      if (missing)
        list.append(make("p", "bad", `${several(missing, "record")} left out: their archives are missing.`));
      own.through = String(next ?? "");
    } while (own.through && list.childElementCount - before < ENOUGH);
    say(
      note,
      own.through
        ? "There may be older records."
        : list.childElementCount
          ? "That is all."
          : "No record matches.",
    );
    find("#older").hidden = !own.through;
  } catch (error) {
    say(note, error instanceof Refusal ? explain(error) : "The search got no answer.");
    find("#older").hidden = false;
  }
}

export function showTimeline() {
  const value = (/** @type {string} */ name) => field(`#search-${name}`).value.trim();
  search = {
    query: { principal: value("principal"), tool: value("tool"), text: value("text") },
    through: "",
  };
  find("#records").replaceChildren();
  return showOlder();
}

/** @type {(principal: string) => void} */
function showTimelineOf(principal) {
  field("#search-principal").value = principal;
  field("#search-principal").focus();
  showTimeline();
}

find("#search").onsubmit = (event) => {
  event.preventDefault();
  showTimeline();
};
find("#older").onclick = showOlder;
