// Talks to the integration, and keeps this browser's half of the session.

import { announce } from "./dom.js";

/**
 * @typedef {{tool: string, tag?: string, writes?: boolean, principal?: string, operator: string, reason?: string, since: string, until?: string}} Switch
 * @typedef {{name: string, protocol: number, operator: string, mayDecide: boolean, mayAdminister: boolean, now: string, waiting: number | null, writesAreOff: boolean, switches: Switch[]}} Overview
 * @typedef {{code: string, message: string, hint?: string}} Problem
 */

const PATIENCE_MS = 8000;
// A proxy may serve several integrations from one origin.
const PROOF = `proof:${location.pathname}`;

/** What the integration last said of itself. */
export const known = { protocol: 0, operator: "", now: "", mayAdminister: false };

/** The integration has answered, and said no. */
export class Refusal extends Error {
  /** @param {Problem} problem */
  constructor({ code, message, hint }) {
    super(hint ? `${message} (${hint})` : message);
    this.code = code;
  }
}

/**
 * @template T
 * @param {string} path
 * @param {RequestInit} how
 * @returns {Promise<T>}
 */
async function request(path, how) {
  const proof = localStorage.getItem(PROOF) ?? "";
  const response = await fetch(`dev/${path}`, { headers: { "x-cameleer-proof": proof }, ...how });
  if (response.status === 401 && localStorage.getItem(PROOF) === proof) localStorage.removeItem(PROOF);
  const reply = await response.json();
  if (reply.error) throw new Refusal(reply.error);
  return reply;
}

/**
 * @template T
 * @param {string} path
 * @param {Record<string, string>} [query]
 * @returns {Promise<T>}
 */
export function read(path, query = {}) {
  return request(`page/${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
}

/**
 * It may take as long as a tool does.
 * @template T
 * @param {object} command
 * @returns {Promise<T>}
 */
export async function send(command) {
  /** @type {{ok: T}} */
  const reply = await request("command", {
    method: "POST",
    body: JSON.stringify({ protocol: known.protocol, command }),
  });
  return reply.ok;
}

/** @type {(error: unknown) => string} */
export const explain = (error) =>
  error instanceof Refusal ? error.message : "No answer came, so it is not known whether that was done.";

/** @type {(error: unknown) => void} */
export const complain = (error) => announce(explain(error), true);

export const isSignedIn = () => localStorage.getItem(PROOF) !== null;

/** @type {(token: string) => Promise<void>} */
export async function signIn(token) {
  /** @type {{proof: string}} */
  const { proof } = await request("session", { method: "POST", body: JSON.stringify({ token }) });
  localStorage.setItem(PROOF, proof);
}

export async function signOut() {
  localStorage.removeItem(PROOF);
  // Without the proof the cookie is worth nothing, so an integration that is away changes nothing.
  await request("session", { method: "DELETE", signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {});
}
