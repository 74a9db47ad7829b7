import { setTimeout as sleep } from "node:timers/promises";
import { type Address, type Answer, Connection } from "./connection.ts";
import { AlreadyDone, ApprovalRequired, NoEffect, Refused, Unreachable } from "./errors.ts";

// All in milliseconds.
const USUAL_WAIT = 3_600_000;
/** `fetch` gives up on an answer after five minutes, and a request may wait twice this. */
const LONGEST_REQUEST = 120_000;
const TIME_TO_ANSWER = 30_000;
const BETWEEN_RENEWALS = 2_000;

export interface Options {
  /** How long a call waits for a person. The default is an hour. */
  waitMs?: number;
  /** Says that an error means that nothing has happened. Any other but `NoEffect` is an unknown outcome. */
  noEffect?: (error: unknown) => boolean;
  client?: Client;
}

export interface Tool {
  name: string;
  description?: string;
  /** JSON Schema. Without it, any object is taken. */
  inputSchema?: object;
  readOnly?: boolean;
  /** Its calls wait for a person. */
  destructive?: boolean;
}

export interface Call {
  /** With it, a retry is the same call. */
  callId?: string;
  conversationId?: string;
  signal?: AbortSignal;
}

type Report = { outcome: "completed" | "error" | "unknown"; result?: unknown };

/** An integration. */
export class Client {
  #connection: Connection;

  constructor(address: Address = {}) {
    this.#connection = new Connection(address);
  }

  /** Runs `work` if the call is admitted. Its signal says that an operator has cancelled it. */
  async run<R>(
    tool: Tool & Options,
    input: unknown,
    call: Call,
    work: (signal: AbortSignal, checked: unknown) => R,
  ): Promise<Awaited<R>> {
    const answer = await this.#begin(tool, input, call);
    const { status, text = "", lease, leaseMs = 0 } = answer;
    if (answer.resultLost) throw new AlreadyDone(text);
    if (status === "completed") return answer.structured as Awaited<R>;
    if (answer.handle) throw new ApprovalRequired(text, answer.handle);
    if (!lease) throw new Refused(text);

    const cancel = new AbortController();
    const renew = async () => {
      const [, renewed] = await this.#connection.post(`/${lease}/renew`, {}, AbortSignal.timeout(leaseMs));
      if (renewed.cancel) cancel.abort(new Refused("An operator cancelled this call, or its time was up."));
    };
    const renewing = setInterval(() => renew().catch(() => {}), Math.min(leaseMs / 3, BETWEEN_RENEWALS));
    try {
      let value: Awaited<R>;
      try {
        value = await work(either(cancel.signal, call.signal), answer.arguments);
      } catch (error) {
        // A request that has timed out may still have been carried out.
        const outcome = error instanceof NoEffect || tool.noEffect?.(error) ? "error" : "unknown";
        await this.#finish(lease, leaseMs, { outcome, result: String(error) });
        throw error;
      }
      const sent = asJson(value ?? null);
      const { structured } = await this.#finish(lease, leaseMs, {
        outcome: "completed",
        result: sent && JSON.parse(sent),
      });
      const isRedacted = structured !== undefined && JSON.stringify(structured) !== sent;
      return isRedacted ? (structured as Awaited<R>) : value;
    } finally {
      clearInterval(renewing);
    }
  }

  /** Asks for an approval if the call needs one, and does not begin it. */
  async mustWait(tool: Tool, input: unknown, call: Call): Promise<boolean> {
    const asked = this.#ask({ ...bodyOf(tool, input, call), onlyAsk: true }, 0, call.signal);
    return (await asked.catch((): Answer => ({}))).handle !== undefined;
  }

  async #begin(tool: Tool & Options, input: unknown, call: Call): Promise<Answer> {
    const deadline = performance.now() + (tool.waitMs ?? USUAL_WAIT);
    const body = bodyOf(tool, input, call);
    const waits = (answer: Answer) => (answer.handle || answer.running) && performance.now() < deadline;
    let answer = await this.#ask(body, 0, call.signal);
    if (waits(answer))
      console.warn(`${tool.name} waits for a person, or for the same call: see \`cameleer tool review\``);
    while (waits(answer)) {
      const waitMs = Math.min(Math.ceil(deadline - performance.now()), LONGEST_REQUEST);
      // The call is stored, so the integration may restart meanwhile.
      answer = await this.#ask(body, waitMs, call.signal).catch(() => answer);
      if (waits(answer)) await sleep(1000, undefined, { signal: call.signal });
    }
    return answer;
  }

  async #ask(body: object, waitMs: number, signal?: AbortSignal): Promise<Answer> {
    const inTime = either(AbortSignal.timeout(2 * waitMs + TIME_TO_ANSWER), signal);
    const [status, answer] = await this.#connection.post("", { ...body, waitMs }, inTime);
    if (status === 200 && answer.status) return answer;
    const Kind = [400, 413].includes(status) ? Refused : Unreachable;
    throw new Kind(
      `Cameleer answered ${status} (${answer.error?.message ?? "no reason"}), so the call did not run.`,
    );
  }

  async #finish(lease: string, leaseMs: number, whole: Report): Promise<Answer> {
    const deadline = performance.now() + leaseMs;
    let report = whole;
    for (;;) {
      const sending = this.#connection.post(`/${lease}/finish`, report, AbortSignal.timeout(TIME_TO_ANSWER));
      const [status, answer] = await sending.catch((): [number, Answer] => [0, {}]);
      if (status === 200) return answer;
      if ([404, 410].includes(status) || performance.now() > deadline) {
        console.warn("the ending of a call was not recorded: see `cameleer tool approvals`");
        return {};
      }
      if ([400, 413].includes(status) || JSON.stringify(report).length > 1 << 20)
        report = { outcome: report.outcome };
      await sleep(200);
    }
  }
}

let usual: Client | undefined;

export function clientOf({ client }: Options): Client {
  if (client) return client;
  usual ??= new Client();
  return usual;
}

function bodyOf(tool: Tool, input: unknown, { callId, conversationId }: Call): object {
  const { name, description, inputSchema = { type: "object" }, readOnly = false, destructive = false } = tool;
  const annotations = { readOnlyHint: readOnly, destructiveHint: destructive };
  return {
    tool: name,
    arguments: input,
    callId,
    conversationId,
    definition: { name, description, inputSchema, annotations },
  };
}

/** The effect has happened, so a result that is no JSON must not keep that from being reported. */
function asJson(value: unknown): string | undefined {
  try {
    return JSON.stringify(value);
  } catch {
    return undefined;
  }
}

function either(signal: AbortSignal, other?: AbortSignal): AbortSignal {
  return other ? AbortSignal.any([signal, other]) : signal;
}
