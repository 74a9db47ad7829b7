// A page from another origin as an MCP client, in headless Chromium.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";

const BINARY = process.env.CAMELEER ?? join(import.meta.dirname, "../../target/debug/cameleer");
const ROUTES = join(import.meta.dirname, "tools.camel.yaml");

/** Runs in the page: a refusal, a whole session, and a look at the dev console. */
async function converse(url: string): Promise<Record<string, unknown>> {
  const headers = new Headers({
    accept: "application/json, text/event-stream",
    "content-type": "application/json",
  });
  const post = (message: object): Promise<Response> =>
    fetch(`${url}/mcp`, { method: "POST", headers, body: JSON.stringify({ jsonrpc: "2.0", ...message }) });
  const clientInfo = { name: "page", version: "1" };
  const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo };

  const refused = await post({ id: 0, method: "initialize", params });
  headers.set("authorization", "Bearer s3cret");
  const opened = await post({ id: 0, method: "initialize", params });
  headers.set("mcp-session-id", opened.headers.get("mcp-session-id") ?? "");
  await post({ method: "notifications/initialized" });
  const call = { name: "weather", arguments: { city: "Oslo" } };
  const called = await post({ id: 1, method: "tools/call", params: call });
  return {
    challenge: refused.headers.get("www-authenticate"),
    isAnswered: (await called.text()).includes("Oslo: 21 degrees"),
    ended: (await fetch(`${url}/mcp`, { method: "DELETE", headers })).status,
    console: await fetch(`${url}/q/dev/tools`).catch(() => "blocked"),
  };
}

test("a page from a listed origin calls tools, and cannot read the dev console", async (t) => {
  const site = createServer((_, response) => response.end("An app")).listen(0, "127.0.0.1");
  t.after(() => site.close());
  await once(site, "listening");
  const origin = `http://127.0.0.1:${(site.address() as AddressInfo).port}`;

  const env = { CAMELEER_HOME: mkdtempSync(join(tmpdir(), "cameleer-")) };
  const cameleer = (...words: string[]): string => spawnSync(BINARY, words, { env }).stdout.toString();
  t.after(() => {
    cameleer("stop", "--force");
    rmSync(env.CAMELEER_HOME, { recursive: true });
  });
  const settings = ["auth=api-key", "api-keys=page=s3cret", `allowed-origins=${origin}`];
  const flags = settings.map((setting) => `--prop=camel.server.mcp-${setting}`);
  const { url } = JSON.parse(
    cameleer("run", ROUTES, "--mcp", "--console", "--port=0", "--background", "--json", ...flags),
  );

  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? spawnSync("which", ["chromium"]).stdout.toString().trim(),
  });
  t.after(() => browser.close());
  const page = await browser.newPage();
  await page.goto(origin);
  assert.deepEqual(await page.evaluate(converse, url), {
    challenge: 'Bearer realm="mcp"',
    isAnswered: true,
    ended: 200,
    console: "blocked",
  });
});
