/** For Vercel's AI SDK: `generateText({ model, tools: guardTools(tools, { destructive: ["refund"] }) })`. */

import { asSchema, type ToolSet } from "ai";
import { clientOf, type Options } from "./client.ts";

export interface ToolsOptions<Tools> extends Options {
  /** The tools that change nothing. */
  readOnly?: (keyof Tools)[];
  /** Those that wait for a person. */
  destructive?: (keyof Tools)[];
  /** Whether a call that waits ends the run with an approval request, and does not block it. */
  pause?: boolean;
  conversationId?: string;
}

/** `tools`, with each that has an `execute` guarded. A refusal reaches the model as that tool's error. */
export function guardTools<Tools extends ToolSet>(tools: Tools, options: ToolsOptions<Tools> = {}): Tools {
  const { conversationId } = options;
  const missing = options.destructive?.find((name) => !(name in tools));
  if (missing) throw new TypeError(`\`destructive\` names ${String(missing)}, which is none of the tools`);
  const client = clientOf(options);
  const guarded = ([name, tool]: [string, ToolSet[string]]): [string, unknown] => {
    const { execute } = tool;
    if (!execute) return [name, tool];
    const described = async () => ({
      ...options,
      name,
      description: typeof tool.description === "string" ? tool.description : undefined,
      inputSchema: await asSchema(tool.inputSchema).jsonSchema,
      readOnly: options.readOnly?.includes(name),
      destructive: options.destructive?.includes(name),
    });
    const run: typeof execute = async (input, context) => {
      const call = { callId: context.toolCallId, conversationId, signal: context.abortSignal };
      const work = (abortSignal: AbortSignal) =>
        lastOf(execute.call(tool, input as never, { ...context, abortSignal }));
      return client.run(await described(), input, call, work);
    };
    const mustWait = async (input: unknown, { toolCallId }: { toolCallId: string }) =>
      client.mustWait(await described(), input, { callId: toolCallId, conversationId });
    return [
      name,
      { ...tool, execute: run, needsApproval: tool.needsApproval ?? (options.pause && mustWait) },
    ];
  };
  return Object.fromEntries(Object.entries(tools).map(guarded)) as Tools;
}

/** A tool that streams has ended only with its last value, which is its result. */
async function lastOf(output: unknown): Promise<unknown> {
  if (typeof output !== "object" || output === null || !(Symbol.asyncIterator in output)) return output;
  let last: unknown;
  for await (last of output as AsyncIterable<unknown>);
  return last;
}
