// An integration with its page open in headless Chromium. With SCREENSHOTS=FOLDER, tests also save what they see.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, type TestContext } from "node:test";
import { type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";

const BINARY = process.env.CAMELEER ?? join(import.meta.dirname, "../../target/debug/cameleer");
const ROUTES = join(import.meta.dirname, "../../examples/incident.camel.yaml");
const MORE_ROUTES = `
- from:
    uri: ai-tool:edit?parameter.old_string=string&parameter.new_string=string&approval=always
    steps: [{setBody: {constant: edited}}]
- from:
    uri: ai-tool:broken?approval=always&readOnlyHint=true
    steps: [{throwException: {message: the bank is closed, exceptionType: java.lang.IllegalStateException}}]
`;
export const TOKEN = "пароль’s";
export const PHONE = { viewport: { width: 320, height: 640 }, hasTouch: true, colorScheme: "dark" } as const;
export const LAPTOP = { viewport: { width: 1100, height: 760 } } as const;

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? spawnSync("which", ["chromium"]).stdout.toString().trim(),
});
after(() => browser.close());

export class Scene {
  readonly home = mkdtempSync(join(tmpdir(), "cameleer-"));
  readonly url: string;
  page!: Page;

  readonly #start: (port: string) => { url: string; pid: number };
  #pid: number;

  constructor(flags: string[], port = "0") {
    const tokens = `--prop=camel.server.dev-console-tokens=on-call=${TOKEN},guest=look`;
    const files = [ROUTES, this.write("more.yaml", MORE_ROUTES)];
    const words = ["run", ...files, "--name=shop", "--console", "--mcp", "--background", "--json", tokens];
    this.#start = (port) => JSON.parse(this.cameleer(...words, ...flags, `--port=${port}`));
    ({ url: this.url, pid: this.#pid } = this.#start(port));
  }

  restartAfterAKill(): void {
    this.cameleer("stop", "--force", String(this.#pid));
    this.#pid = this.#start(new URL(this.url).port).pid;
  }

  static async open(
    t: TestContext,
    options: BrowserContextOptions,
    flags: string[] = [],
    port?: string,
  ): Promise<Scene> {
    const scene = new Scene(flags, port);
    const context = await browser.newContext(options);
    scene.page = await context.newPage();
    const problems: string[] = [];
    context.on("weberror", (error) => problems.push(error.error().message));
    context.on("console", (it) => /Security Policy|Trusted/.test(it.text()) && problems.push(it.text()));
    context.on("request", (it) => new URL(it.url()).hostname === "127.0.0.1" || problems.push(it.url()));
    t.after(async () => {
      await context.close();
      scene.cameleer("stop", "--force");
      rmSync(scene.home, { recursive: true });
      assert.deepEqual(problems, []);
    });
    return scene;
  }

  write(name: string, text: string): string {
    writeFileSync(join(this.home, name), text);
    return join(this.home, name);
  }

  cameleer(...words: string[]): string {
    return spawnSync(BINARY, words, { env: { CAMELEER_HOME: this.home } }).stdout.toString();
  }

  /** The handle, if it waits. */
  call(tool: string, args: object | string, principal = "support-bot"): string {
    const json = typeof args === "string" ? args : JSON.stringify(args);
    return JSON.parse(
      this.cameleer("tool", "call", tool, `--principal=${principal}`, "--json", "--args", json),
    ).handle;
  }

  /** As the principal `anonymous`, and faster than the command line. */
  async callOverMcp(name: string, args: object): Promise<void> {
    const version = "2026-07-28";
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": version,
      "io.modelcontextprotocol/clientCapabilities": {},
    };
    const headers = {
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": version,
      "mcp-method": "tools/call",
      "mcp-name": name,
    };
    const body = JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "tools/call",
      params: { name, arguments: args, _meta },
    });
    await (await fetch(`${this.url}/mcp`, { method: "POST", headers, body })).text();
  }

  async signIn(fragment = "", token = TOKEN, base = this.url): Promise<void> {
    await this.page.goto(`${base}/q/dev${fragment}`);
    await this.page.getByLabel("token").fill(token);
    await this.page.keyboard.press("Enter");
    await this.page.getByRole("heading", { name: "shop" }).waitFor();
  }

  card(text: string): Locator {
    return this.page.getByRole("article").filter({ hasText: text });
  }

  button(name: string, within: Locator | Page = this.page): Locator {
    return within.getByRole("button", { name, exact: true });
  }

  /** Checks that nothing is wider than the screen. */
  async look(name: string): Promise<void> {
    assert.ok(await this.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), name);
    if (process.env.SCREENSHOTS)
      await this.page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
  }
}
