// Real servers, directly and as `cameleer guard` leaves them, with the official TypeScript client.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport, type StdioServerParameters } from "@modelcontextprotocol/client/stdio";

const HERE = import.meta.dirname;
const BINARY = process.env.CAMELEER ?? join(HERE, "../../target/debug/cameleer");
/** Ours, and what differs between the eras. */
const IGNORED =
  /^io\.(cameleer|modelcontextprotocol)\/|^(resultType|ttlMs|cacheScope|execution|progressToken)$/;

type Mode = "auto" | "legacy";
type Step = [method: string, name: string, given?: Record<string, string>];

interface Scenario {
  command: string[];
  breaksAtTheNewEra?: boolean;
  steps: Step[];
}

function scenario(name: string, folder: string): Scenario {
  const text = readFileSync(join(HERE, "servers/steps.json"), "utf8");
  const filled = text.replaceAll("CLIENTS", HERE).replaceAll("TARGET", join(HERE, "../../target"));
  return JSON.parse(filled.replaceAll("FOLDER", folder))[name];
}

function comparable(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value ?? null), (key, field) => {
    const isDefault = (key === "_meta" && Object.keys(field).length === 0) || (key === "isError" && !field);
    if (IGNORED.test(key) || isDefault) {
      return undefined;
    }
    if (["tools", "prompts", "resources", "resourceTemplates"].includes(key)) {
      return field.toSorted((a: { name: string }, b: { name: string }) => a.name.localeCompare(b.name));
    }
    return typeof field === "string"
      ? field.replace('The MCP server "up" asks: ', "").replace(/\d+:\d\d:\d\d/, "TIME")
      : field;
  });
}

function takeStep(client: Client, [method, name, given]: Step): Promise<unknown> {
  const ref = name?.includes("://")
    ? ({ type: "ref/resource", uri: name } as const)
    : ({ type: "ref/prompt", name } as const);
  const steps: Record<string, () => Promise<unknown>> = {
    "tools/list": () => client.listTools(),
    "prompts/list": () => client.listPrompts(),
    "resources/list": () => client.listResources(),
    "resources/templates/list": () => client.listResourceTemplates(),
    "tools/call": () => client.callTool({ name, arguments: given ?? {} }),
    "prompts/get": () => client.getPrompt({ name, arguments: given ?? {} }),
    "resources/read": () => client.readResource({ uri: name }),
    "completion/complete": () =>
      client.complete({ ref, argument: { name: given?.name ?? "", value: given?.value ?? "" } }),
    // The filesystem server says nowhere that it has taken in the roots.
    settle: () => sleep(500),
  };
  return steps[method]().catch((error) => ({ code: error.code, message: error.message }));
}

/** Who the server says it is, and for each step its answer and what was asked on the way. */
async function transcript(server: StdioServerParameters, mode: Mode, steps: Step[], folder: string) {
  rmSync(folder, { recursive: true, force: true });
  execFileSync("git", ["init", "--quiet", "--initial-branch=main", folder]);
  writeFileSync(join(folder, "old.txt"), "kept");

  const asked: unknown[] = [];
  const capabilities = { elicitation: { form: {} }, sampling: {}, roots: {} };
  const client = new Client({ name: "test", version: "1" }, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler("roots/list", async () => ({ roots: [{ uri: `file://${folder}` }] }));
  client.setRequestHandler("elicitation/create", async ({ params }) => {
    asked.push(params);
    return { action: "accept", content: { name: "Ann" } };
  });
  client.setRequestHandler("sampling/createMessage", async ({ params }) => {
    asked.push(params);
    return { role: "assistant", model: "m", content: { type: "text", text: "Oslo" } };
  });
  await client.connect(new StdioClientTransport({ ...server, stderr: "ignore" }));
  try {
    const lines: unknown[] = [[client.getServerVersion(), client.getInstructions()]];
    for (const step of steps) {
      lines.push([step, await takeStep(client, step), asked.splice(0)]);
    }
    return lines.map(comparable);
  } finally {
    await client.close();
  }
}

for (const name of ["everything", "filesystem", "memory", "git", "time", "old"]) {
  for (const mode of ["auto", "legacy"] as const) {
    test(`${name}, ${mode}: the answers are equal`, { timeout: 120_000 }, async (t) => {
      const scratch = mkdtempSync(join(tmpdir(), "cameleer-"));
      t.after(() => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));
      const folder = join(scratch, "work");
      const { command, breaksAtTheNewEra, steps } = scenario(name, folder);
      const env = { HOME: scratch, MEMORY_FILE_PATH: join(folder, "memory.json") };
      const itself = { command: command[0], args: command.slice(1), env, cwd: scratch };

      const file = join(scratch, "servers.json");
      writeFileSync(file, JSON.stringify({ mcpServers: { up: itself } }));
      execFileSync(BINARY, ["guard", file, "--yes"], { env: { HOME: scratch }, cwd: scratch });
      const guarded = JSON.parse(readFileSync(file, "utf8")).mcpServers.up;
      guarded.args.splice(1, 0, "--prop=camel.ai.mcp.up.approval=never");

      const direct = await transcript(itself, breaksAtTheNewEra ? "legacy" : mode, steps, folder);
      const through = await transcript(guarded, mode, steps, folder);
      for (const [index, expected] of direct.entries()) {
        assert.deepEqual(through[index], expected);
      }
    });
  }
}
