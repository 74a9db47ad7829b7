import { execFile } from "node:child_process";
import { dirname } from "node:path";
import { packagedBinary } from "./binary.ts";
import { Unreachable } from "./errors.ts";

export interface Address {
  /** Without it or CAMELEER_URL, a local integration is started when it is needed. */
  url?: string;
  /** An API key or a JWT. The default is CAMELEER_KEY. */
  token?: string;
  /** The local integration's. The default is CAMELEER_NAME, or comes from the program's folder. */
  name?: string;
}

/** Whatever `/q/calls` answers. */
export interface Answer {
  status?: string;
  text?: string;
  structured?: unknown;
  handle?: string;
  running?: boolean;
  resultLost?: boolean;
  lease?: string;
  leaseMs?: number;
  arguments?: unknown;
  cancel?: boolean;
  error?: { message?: string };
}

export class Connection {
  #given: Address;
  #local?: Promise<Address>;

  constructor({ url, token, name }: Address) {
    const { CAMELEER_URL, CAMELEER_KEY, CAMELEER_NAME } = process.env;
    this.#given = { url: url ?? CAMELEER_URL, token: token ?? CAMELEER_KEY, name: name ?? CAMELEER_NAME };
  }

  async post(path: string, body: object, signal: AbortSignal): Promise<[number, Answer]> {
    const content = JSON.stringify(body);
    // After a restart, a local integration has another port. No request does harm if it comes twice.
    for (let tries = this.#given.url ? 1 : 2; ; tries--) {
      try {
        const { url = "", token } = await this.#address();
        const headers = {
          "content-type": "application/json",
          ...(token && { authorization: `Bearer ${token}` }),
        };
        const request = { method: "POST", headers, body: content, signal, redirect: "error" } as const;
        const response = await fetch(`${url.replace(/\/$/, "")}/q/calls${path}`, request);
        const text = await response.text();
        return [
          response.status,
          response.headers.get("content-type") === "application/json" ? JSON.parse(text) : {},
        ];
      } catch (cause) {
        this.#local = undefined;
        if (tries === 1 || signal.aborted) {
          throw new Unreachable(`Cameleer cannot be reached (${cause}), so the call did not run.`, { cause });
        }
      }
    }
  }

  async #address(): Promise<Address> {
    if (this.#given.url) return this.#given;
    this.#local ??= start(this.#given.name);
    return this.#local;
  }
}

async function start(name?: string): Promise<Address> {
  // The folder chooses the store, so it should not depend on where the program is started from.
  const script = process.argv[1];
  const cwd = script?.startsWith("/") && !script.includes("/node_modules/") ? dirname(script) : process.cwd();
  const words = ["local", "--json", ...(name ? [`--name=${name}`] : [])];
  const printed = await new Promise<string>((resolve, reject) => {
    execFile(process.env.CAMELEER_BIN ?? packagedBinary() ?? "cameleer", words, { cwd }, (error, out) =>
      out ? resolve(out) : reject(error),
    );
  });
  const said = JSON.parse(printed);
  if (!said.url) throw new Error(said.error?.message ?? "`cameleer local` gave no address");
  return said;
}
