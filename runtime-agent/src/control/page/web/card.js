// One waiting call, from its buttons to what has become of it. A card keeps its height, so the next one stays where it is.

import { explain, known, Refusal, read, send } from "./api.js";
import { ask } from "./ask.js";
import { copyOf, field, find, say, sayLines, several, when } from "./dom.js";
import { showFields } from "./fields.js";

/**
 * @typedef {{tool: string, principal: string, fields: import("./fields.js").Field[], reason: string, expiresAt: string, outcomeUnknown: boolean, attempts: number, runs: string[], approvers: number}} Call
 * @typedef {{verdict: string, by: string | null, at: string | null, then: string | null, isRunning: boolean, hasFailed: boolean, result: string | null}} Fate
 * @typedef {{headline: string, text: string, isBad: boolean}} Ending
 * @typedef {{status: string, text: string, handle?: string}} Reply
 * @typedef {{handle: string, call: Call, ending?: Ending, isUnanswered: boolean}} Kept
 */

// A new card may land under a finger that was on its way to something else.
const SETTLE_MS = 1000;
const HOUR_MS = 3_600_000;
const UNITS = /** @type {const} */ ([
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
]);

/** @type {(seconds: number) => string} */
function timeLeft(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit} left`;
}

/** @type {(call: Call) => string} */
function describeRuns({ attempts, runs }) {
  if (attempts === 0) return "It may have run, and had its effect.";
  const times = runs.length ? `, at ${runs.map(when).join(" and ")}` : "";
  return `It has run ${attempts === 1 ? "once" : several(attempts, "time")}${times}, and may have had its effect.`;
}

/** @type {(fate: Fate) => Ending} */
export function describeFate({ verdict, by, at, then, hasFailed, result }) {
  const who = by === known.operator ? "you" : by;
  const headline = `It was ${verdict}${who ? ` by ${who}` : ""}${at ? ` at ${when(at)}` : ""}`;
  return { headline: then ? `${headline}: ${then}` : headline, text: result ?? "", isBad: hasFailed };
}

export class Card {
  /** @type {Ending | undefined} */
  ending;
  /** A decision has been sent, and no answer has come. */
  isUnanswered = false;
  #isSending = false;
  #isRunning = false;
  #hasLost = false;
  #votes = 0;

  /**
   * @param {string} handle
   * @param {Call} call
   * @param {() => void} changed
   */
  constructor(handle, call, changed) {
    this.handle = handle;
    this.call = call;
    this.changed = changed;
    this.node = copyOf("#call");
    for (const name of /** @type {const} */ (["tool", "principal", "reason"]))
      say(this.#part(name), call[name]);
    this.#part("arguments").append(showFields(call.fields));
    this.#part(call.outcomeUnknown ? "to-run" : "to-settle").remove();
    if (call.outcomeUnknown) say(this.#part("caution"), `${describeRuns(call)} Check that first.`);
    this.#note(call.approvers > 1 ? `${handle} needs ${call.approvers} approvers.` : handle);
    for (const button of this.node.querySelectorAll("button"))
      if (button.value) button.onclick = () => this.#press(button.value);
    setTimeout(() => this.#enable(), SETTLE_MS);
  }

  /** @param {string} name */
  #part(name) {
    return find(`.${name}`, this.node);
  }

  /** @param {string} text */
  #note(text, isBad = false) {
    say(this.#part("note"), text);
    this.#part("note").classList.toggle("bad", isBad);
  }

  #enable() {
    field("fieldset", this.node).disabled = this.#isSending || this.ending !== undefined;
  }

  /** @param {string} button */
  async #press(button) {
    const { tool } = this.call;
    let reason = field(".why", this.node).value.trim() || undefined;
    if (button === "again") {
      const text = `${describeRuns(this.call)} If it has, this does it a second time.`;
      const answers = await ask({
        title: `Run ${tool} again?`,
        text,
        verb: "Run it again",
        questions: ["reason"],
        reason,
      });
      if (!answers) return;
      reason = answers.reason;
    }
    const decide = { handle: this.handle, reason };
    /** @type {Record<string, [object, string]>} */
    const commands = {
      approve: [{ approve: decide }, ""],
      again: [{ approve: decide }, ""],
      allow: [{ "approve-for": { decide, for_ms: HOUR_MS } }, ""],
      deny: [{ deny: decide }, "Denied"],
      done: [{ settle: { decide, done: true } }, "Settled as done"],
      undone: [{ settle: { decide, done: false } }, "Settled as not done"],
    };
    await this.#decide(...commands[button]);
  }

  /**
   * @param {object} command
   * @param {string} headline Nothing, if the command runs the call.
   */
  async #decide(command, headline) {
    // The focus would be lost with the button, and must not go on to another call's.
    this.node.focus({ preventScroll: true });
    this.#isSending = true;
    this.isUnanswered = true;
    this.#enable();
    this.#note(headline ? "Sending…" : "Running…");
    this.changed();
    try {
      /** @type {Reply} */
      const { status, text, handle } = await send(command);
      this.isUnanswered = false;
      if (headline) this.end({ headline, text, isBad: false });
      else if (status === "completed")
        this.end({ headline: "Approved, and it has completed", text, isBad: false });
      else if (handle === this.handle) this.#note(text);
      else
        this.end({
          headline: handle ? "Approved, but it waits again" : "Approved, but it FAILED",
          text,
          isBad: true,
        });
    } catch (error) {
      this.isUnanswered = !(error instanceof Refusal);
      this.#hasLost = error instanceof Refusal && ["already-decided", "expired"].includes(error.code);
      this.#note(explain(error), true);
    }
    this.#isSending = false;
    this.#enable();
    this.changed();
  }

  /** @param {Ending} ending */
  end(ending) {
    this.ending = ending;
    this.node.classList.add("decided");
    this.#part("ending").classList.toggle("failed", ending.isBad);
    say(this.#part("headline"), ending.headline);
    say(this.#part("left"), "");
    sayLines(this.#part("result"), ending.text);
    const [box, all] = [this.#part("ending"), this.#part("all")];
    box.hidden = false;
    all.hidden = box.scrollHeight <= box.clientHeight && ending.text.length < 200;
    all.onclick = () => this.node.classList.add("opened");
    this.#enable();
  }

  /**
   * Follows the integration's list.
   * @param {number | undefined} votes Nothing, if it no longer waits.
   */
  async update(votes) {
    if (this.#isSending || (this.ending && !this.#isRunning)) return;
    if (votes === undefined) return this.#findOut();
    if (votes > this.#votes) this.#note(`${votes} of ${this.call.approvers} approvers have agreed.`);
    else if (this.isUnanswered) this.#note("Your decision has not arrived: it still waits.", true);
    this.#votes = votes;
    const seconds = (Date.parse(this.call.expiresAt) - Date.parse(known.now)) / 1000;
    say(this.#part("left"), this.call.outcomeUnknown ? "" : timeLeft(seconds));
  }

  async #findOut() {
    try {
      /** @type {{fate?: Fate}} */
      const { fate } = await read(`calls/${this.handle}`);
      if (!fate || this.#isSending) return;
      const ending = describeFate(fate);
      const hasArrived = this.isUnanswered && fate.by === known.operator;
      const isTooLate = this.#hasLost || (this.isUnanswered && !hasArrived);
      const opening = hasArrived
        ? "Your decision arrived. "
        : isTooLate
          ? "Your decision was NOT applied. "
          : "";
      this.#isRunning = fate.isRunning;
      this.end({ ...ending, headline: opening + ending.headline, isBad: ending.isBad || isTooLate });
    } catch (error) {
      if (!(error instanceof Refusal && error.code === "unknown-handle")) throw error;
      this.end({ headline: "It no longer waits: see the timeline", text: "", isBad: false });
    }
    this.changed();
  }

  /**
   * What a reload must not lose.
   * @returns {Kept | undefined}
   */
  kept() {
    if (!this.ending && !this.isUnanswered) return undefined;
    const fields = this.call.fields.map((field) =>
      field.text.length > 2000 ? { ...field, text: `${field.text.slice(0, 2000)}…` } : field,
    );
    const ending = this.#isRunning ? undefined : this.ending;
    return { handle: this.handle, call: { ...this.call, fields }, ending, isUnanswered: this.isUnanswered };
  }
}
