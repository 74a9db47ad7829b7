// The operator's page. Text reaches the document only through `textContent`.

/**
 * @typedef {{calls: number, errors: number}} Activity
 * @typedef {{text: string, lift: object}} Switch
 * @typedef {{name: string, description: string, isOn: boolean, switches: Switch[], running: number, recent: Activity[]}} Tool
 * @typedef {{seq: number, time: string, cells: string[]}} AuditRecord
 * @typedef {{name: string, operator: string, now: string, tools: Tool[], waiting: Record<string, number>, order: string[], records: AuditRecord[]}} Overview
 * @typedef {{tool: string, principal: string, arguments: string, reason: string, expiresAt: string, outcomeUnknown: boolean, approvers: number}} Call
 * @typedef {{node: HTMLElement, call: Call, state: "waiting" | "sent" | "decided", votes: number}} Card
 */

const POLL_MS = 1000;
const PATIENCE_MS = 5000;
// A new card may land under a finger that was on its way to something else.
const SETTLE_MS = 1000;

/** @type {Map<string, Card>} */
const cards = new Map();
/** @type {Map<string, HTMLElement>} */
const toolRows = new Map();
/** The handle in the address, until its card has been shown. */
let linked = "";
/** What went wrong with the last thing that the operator did. */
let complaint = { text: "", until: 0 };

class Refusal extends Error {}

/** @type {(selector: string, within?: ParentNode) => HTMLElement} */
const find = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector));

/** @type {(selector: string, within?: ParentNode) => HTMLInputElement} */
const field = (selector, within) => /** @type {HTMLInputElement} */ (find(selector, within));

/** @type {(id: string) => HTMLElement} */
function copyOf(id) {
  const template = /** @type {HTMLTemplateElement} */ (find(id));
  return /** @type {HTMLElement} */ (template.content.firstElementChild?.cloneNode(true));
}

/**
 * Text that stays the same is left alone, so that it can be selected and is not read aloud again.
 * @type {(node: HTMLElement, text: string) => void}
 */
function say(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * Without a body it is a GET. A change may take as long as its tool does.
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T>}
 */
async function request(path, body) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const how = body
    ? { method: "POST", body: JSON.stringify(body) }
    : { signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(`dev/${path}`, { headers, ...how });
  if (response.status === 401) {
    sessionStorage.removeItem("token");
    say(find("#sign-in-note"), "That token is not accepted. `cameleer console` prints the current one.");
  }
  const reply = await response.json();
  const error = reply.error ?? reply.results?.find((/** @type {{error?: object}} */ it) => it.error)?.error;
  if (error) throw new Refusal(error.message);
  return reply;
}

/** @type {(error: unknown) => string} */
const explain = (error) =>
  error instanceof Refusal ? error.message : "No answer came, so it is not known whether that was done.";

/** @type {(seconds: number) => string} */
function timeLeft(seconds) {
  const units = /** @type {const} */ ([
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ]);
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit} left`;
}

/** @type {(card: Card, state: Card["state"], note: string) => void} */
function setState(card, state, note) {
  card.state = state;
  card.node.classList.toggle("decided", state === "decided");
  field("fieldset", card.node).disabled = state !== "waiting";
  say(find(".note", card.node), note);
}

/** @type {(handle: string, card: Card, verb: "approve" | "deny") => Promise<void>} */
async function decide(handle, card, verb) {
  // The focus would be lost with the button, and must not go on to another call's.
  card.node.focus({ preventScroll: true });
  setState(card, "sent", verb === "approve" ? "Running…" : "Denying…");
  try {
    /** @type {{status: string, text: string, handle?: string}} */
    const reply = await request(`page/calls/${handle}/${verb}`, { reason: field(".why", card.node).value });
    const waits = reply.handle === handle;
    card.votes += Number(waits);
    setState(
      card,
      waits ? "waiting" : "decided",
      verb === "approve" && !waits ? `Approved (${reply.status}): ${reply.text}` : reply.text,
    );
  } catch (error) {
    setState(card, "waiting", explain(error));
  }
}

/** @type {(handle: string, call: Call) => void} */
function addCard(handle, call) {
  /** @type {Card} */
  const card = { node: copyOf("#call"), call, state: "waiting", votes: 0 };
  for (const name of /** @type {const} */ (["tool", "principal", "reason", "arguments"]))
    say(find(`.${name}`, card.node), call[name]);
  find(".caution", card.node).hidden = !call.outcomeUnknown;
  if (call.outcomeUnknown) {
    say(find(".approve", card.node), "Run again");
    say(find(".deny", card.node), "Settle");
  }
  say(
    find(".note", card.node),
    `Handle ${handle}${call.approvers > 1 ? `. It needs ${call.approvers} approvers.` : ""}`,
  );
  for (const verb of /** @type {const} */ (["approve", "deny"]))
    find(`.${verb}`, card.node).onclick = () => decide(handle, card, verb);
  cards.set(handle, card);
  find("#calls").append(card.node);
  setTimeout(() => {
    field("fieldset", card.node).disabled = card.state !== "waiting";
  }, SETTLE_MS);
}

/**
 * Cards are only added at the end, and only the operator removes any.
 * @type {(overview: Overview) => Promise<void>}
 */
async function showCalls({ waiting, order, now }) {
  const wanted = [...new Set([...order, linked])].filter((handle) => handle && !cards.has(handle));
  const fetched = await Promise.allSettled(wanted.map((handle) => request(`page/calls/${handle}`)));
  for (const [index, answer] of fetched.entries()) {
    if (answer.status === "fulfilled") addCard(wanted[index], answer.value);
    else if (wanted[index] === linked) complain(answer.reason);
  }
  const sought = cards.get(linked)?.node;
  sought?.classList.add("linked");
  sought?.focus();
  linked = "";

  for (const [handle, card] of cards) {
    const seconds = (Date.parse(card.call.expiresAt) - Date.parse(now)) / 1000;
    if (card.state === "waiting" && !(handle in waiting) && !wanted.includes(handle)) {
      setState(
        card,
        "decided",
        seconds <= 0 ? "It expired." : "It was decided elsewhere: see the audit trail.",
      );
    } else if (card.state === "waiting" && waiting[handle] > card.votes) {
      card.votes = waiting[handle];
      say(find(".note", card.node), `${card.votes} of ${card.call.approvers} approvers have agreed.`);
    }
    const left = card.call.outcomeUnknown ? "It waits until it is decided" : timeLeft(seconds);
    say(find(".left", card.node), card.state === "decided" ? "" : left);
  }
  const handles = Object.keys(waiting);
  const more = handles.filter((handle) => !cards.has(handle)).length;
  say(find("#waiting-count"), `(${handles.length})`);
  say(
    find("#waiting-note"),
    more ? `${more} more will be shown as these are decided.` : handles.length ? "" : "No calls are waiting.",
  );
  field("#clear").disabled = ![...cards.values()].some((card) => card.state === "decided");
}

/** @type {(error: unknown) => void} */
function complain(error) {
  complaint = { text: explain(error), until: Date.now() + 10_000 };
}

/** @type {(verb: "disable" | "enable", selector: {tool?: string}) => Promise<void>} */
const flip = (verb, selector) =>
  request(`tools/${encodeURIComponent(selector.tool ?? "")}/${verb}`, selector).then(() => {}, complain);

/** @type {(svg: HTMLElement, recent: Activity[]) => void} */
function plot(svg, recent) {
  const most = Math.max(1, ...recent.map((minute) => minute.calls));
  for (const kind of /** @type {const} */ (["calls", "errors"])) {
    const bars = recent.map((minute, at) => `M${4 * at} 32v${-Math.ceil((32 * minute[kind]) / most)}h3V32z`);
    find(`.${kind}`, svg).setAttribute("d", bars.join(""));
  }
  const [calls, errors] = recent.reduce(
    ([calls, errors], it) => [calls + it.calls, errors + it.errors],
    [0, 0],
  );
  svg.setAttribute("aria-label", `${calls} calls and ${errors} errors in 30 minutes`);
}

/** @type {(switches: HTMLElement, all: Switch[]) => void} */
function showSwitches(switches, all) {
  if (switches.dataset.shown === JSON.stringify(all)) return;
  switches.dataset.shown = JSON.stringify(all);
  const line = (/** @type {Switch} */ { text, lift }) => {
    const [paragraph, button] = [document.createElement("p"), document.createElement("button")];
    button.textContent = "Lift";
    button.onclick = () => flip("enable", lift);
    paragraph.append(`Disabled: ${text}`, button);
    return paragraph;
  };
  switches.replaceChildren(...all.map(line));
}

/** @type {(tools: Tool[]) => void} */
function showTools(tools) {
  const [gone, sought] = [new Map(toolRows), field("#filter").value.toLowerCase()];
  for (const { name, description, isOn, switches, running, recent } of tools) {
    const row = toolRows.get(name) ?? find("#tool-list").appendChild(copyOf("#tool"));
    toolRows.set(name, row);
    gone.delete(name);
    row.hidden = !name.toLowerCase().includes(sought);
    const button = find(".switch", row);
    say(button, isOn ? "On" : "Off");
    button.setAttribute("aria-label", name);
    button.setAttribute("aria-checked", String(isOn));
    button.onclick = () => flip(isOn ? "disable" : "enable", { tool: name });
    say(find(".name", row), name);
    say(find(".running", row), running ? `${running} running` : "");
    say(find(".description", row), description);
    showSwitches(find(".switches", row), switches);
    plot(find(".plot", row), recent);
  }
  for (const [name, row] of gone) {
    row.remove();
    toolRows.delete(name);
  }
}

/** @type {(records: AuditRecord[]) => void} */
function showRecords(records) {
  const body = /** @type {HTMLTableSectionElement} */ (find("#records"));
  if (body.dataset.seq === String(records[0]?.seq)) return;
  body.dataset.seq = String(records[0]?.seq);
  body.replaceChildren();
  for (const { time, cells } of records) {
    const row = body.insertRow();
    for (const text of [time.slice(0, 19).replace("T", " "), ...cells]) row.insertCell().textContent = text;
  }
}

async function refresh() {
  let problem = "";
  if (sessionStorage.getItem("token")) {
    try {
      /** @type {Overview} */
      const overview = await request("page/overview");
      find("main").hidden = false;
      say(find("#name"), overview.name);
      say(find("#connection"), overview.operator);
      document.title = `(${Object.keys(overview.waiting).length}) ${overview.name} – Cameleer`;
      showTools(overview.tools);
      showRecords(overview.records);
      await showCalls(overview);
    } catch (error) {
      problem = `${error instanceof Refusal ? `It says: ${error.message}.` : "The connection is lost."} What you see may be out of date. Trying again…`;
    }
  }
  const isSignedIn = sessionStorage.getItem("token") !== null;
  find("#sign-in").hidden = isSignedIn;
  find("main").hidden ||= !isSignedIn;
  find("main").classList.toggle("stale", problem !== "");
  say(find("#alert"), isSignedIn ? problem || (Date.now() < complaint.until ? complaint.text : "") : "");
  setTimeout(refresh, isSignedIn ? POLL_MS : POLL_MS / 10);
}

find("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", field("#token").value.trim());
  field("#token").value = "";
};

find("#clear").onclick = () => {
  for (const [handle, card] of cards) {
    if (card.state !== "decided") continue;
    card.node.remove();
    cards.delete(handle);
  }
};

function followLink() {
  linked = location.hash.match(/^#call=(\w+)$/)?.[1] ?? "";
}

addEventListener("hashchange", followLink);
followLink();
refresh();
