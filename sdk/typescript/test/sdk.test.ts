import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { generateText, type ModelMessage, stepCountIs, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";
import { guardTools } from "../src/ai.ts";
import { ApprovalRequired, Client, guard, NoEffect, Refused, Unreachable } from "../src/index.ts";

const BINARY = process.env.CAMELEER ?? new URL("../../../target/debug/cameleer", import.meta.url).pathname;
const home = mkdtempSync(`${tmpdir()}/cameleer-`);
Object.assign(process.env, {
  CAMELEER_BIN: BINARY,
  CAMELEER_HOME: home,
  DBUS_SESSION_BUS_ADDRESS: "disabled:",
});
after(async () => {
  await cameleer("stop", "*", "--force");
  rmSync(home, { recursive: true });
});

function cameleer(
  ...words: string[]
): Promise<{ approvals?: { handle: string; outcomeUnknown?: boolean }[] }> {
  return new Promise((resolve) =>
    execFile(BINARY, [...words, "--json"], (_, out) => resolve(JSON.parse(out))),
  );
}

async function decide(...decision: string[]): Promise<void> {
  for (;;) {
    const [waiting] = (await cameleer("tool", "approvals")).approvals ?? [];
    if (waiting) return void (await cameleer("tool", decision[0], waiting.handle, ...decision.slice(1)));
    await sleep(20);
  }
}

test("a function runs with no set-up, once for an id, and not when it is switched off", async () => {
  const paid: unknown[] = [];
  const inputSchema = { type: "object", properties: { amount: { type: "number" } } };
  const pay = guard({ name: "pay", inputSchema }, ({ amount }: { amount: unknown }) => ({
    count: paid.push(amount),
  }));
  for (const _ of [1, 2]) assert.deepEqual(await pay({ amount: "5" }, { callId: "1" }), { count: 1 });
  await cameleer("stop", "*", "--force");
  await pay({ amount: 6 });
  await cameleer("tool", "disable", "pay");
  await assert.rejects(pay({ amount: 7 }), Refused);
  assert.deepEqual(paid, [5, 6]);
});

test("nothing runs if Cameleer cannot be reached", async () => {
  const client = new Client({ url: "http://127.0.0.1:1" });
  await assert.rejects(guard({ name: "a", client }, () => assert.fail())({}), Unreachable);
});

test("an error is an unknown outcome, unless it says that it had no effect", async () => {
  const errors = [new NoEffect("no funds"), new Error("timed out")];
  const flaky = guard({ name: "flaky", waitMs: 0 }, () => Promise.reject(errors.shift()));
  await assert.rejects(flaky({}), /no funds/);
  await assert.rejects(flaky({}), /timed out/);
  await assert.rejects(flaky({}), ApprovalRequired);
  await decide("deny");
});

test("a renewal brings an operator's cancel", async () => {
  const slow = guard({ name: "slow", readOnly: true }, async (_, { signal }) => {
    void cameleer("tool", "disable", "slow", "--cancel");
    await sleep(60_000, undefined, { signal });
  });
  await assert.rejects(slow({}), { name: "AbortError" });
});

function agent(id: string, pause: boolean) {
  const refunded: string[] = [];
  const refund = tool({
    inputSchema: z.object({ id: z.string() }),
    execute: ({ id }) => `Refund ${refunded.push(id)}`,
  });
  const model = new MockLanguageModelV4({
    doGenerate: async ({ prompt }) => {
      const hasResult = JSON.stringify(prompt).includes("tool-result");
      const call = { type: "tool-call", toolCallId: id, toolName: "refund", input: JSON.stringify({ id }) };
      return {
        content: [hasResult ? { type: "text", text: JSON.stringify(prompt.at(-1)) } : call],
        finishReason: { unified: hasResult ? "stop" : "tool-calls" },
        usage: { inputTokens: {}, outputTokens: {} },
        warnings: [],
      };
    },
  });
  const tools = guardTools({ refund }, { destructive: ["refund"], pause });
  return {
    refunded,
    run: (messages: ModelMessage[]) => generateText({ model, tools, messages, stopWhen: stepCountIs(3) }),
  };
}

const ASKED: ModelMessage[] = [{ role: "user", content: "Refund it." }];

test("one run of the AI SDK spans a decision", async () => {
  for (const [decision, answer] of [
    ["approve", /Refund 1/],
    ["deny", /was denied/],
  ] as const) {
    const { refunded, run } = agent(decision, false);
    const [result] = await Promise.all([run(ASKED), decide(decision)]);
    assert.match(result.text, answer);
    assert.deepEqual(refunded, decision === "approve" ? [decision] : []);
  }
});

test("or pauses for it", async () => {
  const { refunded, run } = agent("paused", true);
  const paused = await run(ASKED);
  const request = paused.content.find((part) => part.type === "tool-approval-request");
  assert.ok(request);
  await decide("approve");
  assert.deepEqual(refunded, []);
  const goOn = { type: "tool-approval-response", approvalId: request.approvalId, approved: true } as const;
  const result = await run([...ASKED, ...paused.response.messages, { role: "tool", content: [goOn] }]);
  assert.match(result.text, /Refund 1/);
});
