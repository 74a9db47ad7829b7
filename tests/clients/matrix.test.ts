// The official TypeScript client, over each transport and in each era.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import {
  type CallToolResult,
  Client,
  StreamableHTTPClientTransport,
  type Tool,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const BINARY = process.env.CAMELEER ?? join(import.meta.dirname, "../../target/debug/cameleer");
const ROUTES = join(import.meta.dirname, "tools.camel.yaml");

type Mode = "auto" | "legacy";

interface Connected {
  client: Client;
  cameleer: (...words: string[]) => string;
  changed: Promise<void>;
}

async function connect(t: TestContext, transport: string, mode: Mode, flags: string[]): Promise<Connected> {
  const env = { CAMELEER_HOME: mkdtempSync(join(tmpdir(), "cameleer-")) };
  const cameleer = (...words: string[]): string =>
    execFileSync(BINARY, words, { env, stdio: "pipe" }).toString();
  const { promise: changed, resolve } = Promise.withResolvers<void>();
  const client = new Client(
    { name: "test", version: "1" },
    {
      capabilities: { elicitation: { form: {} } },
      versionNegotiation: { mode },
      listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: () => resolve() } },
    },
  );
  client.setRequestHandler("elicitation/create", async ({ params }) => {
    const content: Record<string, boolean | string> = params.message.startsWith("Allow")
      ? { approve: true }
      : { list: "news" };
    return { action: "accept", content };
  });
  t.after(async () => {
    await client.close();
    spawnSync(BINARY, ["stop", "*", "--force"], { env });
    rmSync(env.CAMELEER_HOME, { recursive: true });
  });
  if (transport === "http") {
    const { url } = JSON.parse(
      cameleer("run", ROUTES, "--mcp", "--port", "0", "--background", "--json", ...flags),
    );
    await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`)));
  } else {
    const args = ["run", ROUTES, "--mcp-stdio", ...flags];
    await client.connect(new StdioClientTransport({ command: BINARY, args, env, stderr: "ignore" }));
  }
  assert.equal(client.getNegotiatedProtocolVersion(), mode === "legacy" ? "2025-11-25" : "2026-07-28");
  return { client, cameleer, changed };
}

function text(result: CallToolResult): string {
  return result.content[0]?.type === "text" ? result.content[0].text : "";
}

async function names(client: Client): Promise<string[]> {
  return (await client.listTools()).tools.map((tool) => tool.name);
}

for (const transport of ["http", "stdio"]) {
  for (const mode of ["auto", "legacy"] as const) {
    test(`${transport}, ${mode}: it lists, calls, answers and sees a switch`, {
      timeout: 60_000,
    }, async (t) => {
      const { client, cameleer, changed } = await connect(t, transport, mode, []);
      assert.deepEqual(await names(client), ["subscribe", "weather"]);
      assert.equal(
        text(await client.callTool({ name: "weather", arguments: { city: "Oslo" } })),
        "Oslo: 21 degrees",
      );
      assert.equal(text(await client.callTool({ name: "subscribe", arguments: {} })), "Joined news");
      cameleer("tool", "disable", "weather");
      await changed;
      assert.deepEqual(await names(client), ["subscribe"]);
    });

    test(`${transport}, ${mode}: it searches, and calls what it found`, { timeout: 60_000 }, async (t) => {
      const { client, cameleer } = await connect(t, transport, mode, [
        "--prop",
        "camel.server.mcp-discovery=true",
      ]);
      assert.deepEqual(await names(client), ["call_tool", "search_tools"]);
      const searched = await client.callTool({ name: "search_tools", arguments: { query: "forecasts" } });
      const [found] = (searched.structuredContent as { tools: Tool[] }).tools;
      const [parameter] = Object.keys(found.inputSchema.properties ?? {});
      const call = { name: "call_tool", arguments: { name: found.name, arguments: { [parameter]: "Oslo" } } };
      assert.equal(text(await client.callTool(call)), "Oslo: 21 degrees");

      // The list is not read again.
      cameleer("tool", "disable", "weather");
      assert.equal((await client.callTool(call)).isError, true);
      assert.equal(
        text(await client.callTool({ name: "call_tool", arguments: { name: "subscribe" } })),
        "Joined news",
      );
    });
  }
}
