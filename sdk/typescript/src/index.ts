/** Puts functions behind Cameleer. They run in this process, and every decision is the integration's. */

import { type Call, clientOf, type Options, type Tool } from "./client.ts";

export { type Call, Client, type Options, type Tool } from "./client.ts";
export type { Address } from "./connection.ts";
export * from "./errors.ts";

/** `work`, run only if Cameleer admits the call. A repeat gives the recorded result, as JSON has kept it. */
export function guard<Input extends object, R>(
  tool: Tool & Options,
  work: (input: Input, context: { signal: AbortSignal }) => R,
): (input: Input, call?: Call) => Promise<Awaited<R>> {
  return (input, call = {}) =>
    clientOf(tool).run(tool, input, call, (signal, checked) => {
      // A model's "5" has been checked as 5.
      const isSpelt = ([name]: [string, unknown]) => typeof input[name as keyof Input] === "string";
      return work(
        { ...input, ...Object.fromEntries(Object.entries(checked as object).filter(isSpelt)) },
        { signal },
      );
    });
}
