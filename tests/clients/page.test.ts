// The dev console's page, in headless Chromium. With SCREENSHOTS=FOLDER, it also saves what it sees.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, type TestContext, test } from "node:test";
import { type BrowserContextOptions, chromium, type Page } from "playwright-core";

const BINARY = process.env.CAMELEER ?? join(import.meta.dirname, "../../target/debug/cameleer");
const ROUTES = join(import.meta.dirname, "../../examples/incident.camel.yaml");
const PHONE = { viewport: { width: 375, height: 740 }, hasTouch: true, colorScheme: "dark" } as const;

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? spawnSync("which", ["chromium"]).stdout.toString().trim(),
});
after(() => browser.close());

interface Scene {
  page: Page;
  cameleer: (...words: string[]) => string;
  park: (args: string) => string;
  signIn: (fragment?: string) => Promise<void>;
}

async function open(t: TestContext, options: BrowserContextOptions = {}): Promise<Scene> {
  const env = { CAMELEER_HOME: mkdtempSync(join(tmpdir(), "cameleer-")) };
  const cameleer = (...words: string[]): string => spawnSync(BINARY, words, { env }).stdout.toString();
  const tokens = "--prop=camel.server.dev-console-tokens=on-call=s3cret";
  const { url } = JSON.parse(
    cameleer("run", ROUTES, "--name=shop", "--console", "--port=0", "--background", "--json", tokens),
  );
  const page = await browser.newPage(options);
  const problems: string[] = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on(
    "console",
    (message) => /Security Policy|Trusted/.test(message.text()) && problems.push(message.text()),
  );
  page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));
  t.after(async () => {
    await page.close();
    cameleer("stop", "--force");
    rmSync(env.CAMELEER_HOME, { recursive: true });
    assert.deepEqual(problems, []);
  });
  const park = (args: string): string =>
    JSON.parse(cameleer("tool", "call", "refund", "--principal=support-bot", "--json", "--args", args))
      .handle;
  const signIn = async (fragment = ""): Promise<void> => {
    await page.goto(`${url}/q/dev${fragment}`);
    await page.getByLabel("token").fill("wrong");
    await page.keyboard.press("Enter");
    await page.getByText("not accepted").waitFor();
    await page.getByLabel("token").fill("s3cret");
    await page.keyboard.press("Enter");
    await page.getByText("token:on-call").first().waitFor();
  };
  return { page, cameleer, park, signIn };
}

async function screenshot(page: Page, name: string): Promise<void> {
  if (process.env.SCREENSHOTS)
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
}

test("a linked call is approved by keyboard, and a tool is switched off", async (t) => {
  const { page, cameleer, park, signIn } = await open(t, { viewport: { width: 1100, height: 600 } });
  for (const orderId of ["A-1", "A-2", "A-3"])
    cameleer("tool", "call", "lookup", "--principal=support-bot", "--args", JSON.stringify({ orderId }));
  park('{"orderId": "A-1", "amount": "much"}');
  park('{"orderId": "A-2", "amount": 900}');
  await signIn(`#call=${park('{"orderId": "A-3", "amount": 250}')}`);
  await page.getByRole("switch", { name: "payout" }).click();
  await page.getByRole("switch", { name: "payout", checked: false }).waitFor();
  await page.getByRole("img", { name: "3 calls and 1 errors" }).waitFor();
  await page.getByRole("cell", { name: "tool-disabled" }).waitFor();
  await page.locator(".linked .approve:enabled").waitFor();
  await screenshot(page, "desktop");

  await page.locator(".linked").focus();
  for (const key of ["Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await page.getByText("Refunded 250 on order A-3").waitFor();
  assert.match(cameleer("audit", "log", "--decision=approved"), /by token:on-call/);
  assert.match(cameleer("tool", "list"), /Disabled: payout, by token:on-call/);
});

test("on a phone, no card moves when others come and go", async (t) => {
  const { page, cameleer, park, signIn } = await open(t, PHONE);
  const [first] = [park('{"orderId": "A-1", "amount": 101}'), park('{"orderId": "A-2", "amount": 102}')];
  await signIn();
  const button = page.getByRole("article").filter({ hasText: "A-2" }).getByRole("button", { name: "Deny" });
  const before = await button.boundingBox();

  cameleer("tool", "deny", first);
  park('{"orderId": "A-3", "amount": 103}');
  const isInertAtFirst = await page.waitForFunction(() => document.querySelectorAll("fieldset")[2]?.disabled);
  await page.getByText("decided elsewhere").waitFor();
  assert.ok(await isInertAtFirst.jsonValue());
  assert.deepEqual(await button.boundingBox(), before);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
  await screenshot(page, "phone");

  await button.tap();
  await page.getByText("was denied by on-call").waitFor();
  assert.match(cameleer("tool", "approvals"), /^HANDLE.*\n.*A-3.*\n$/);
});

test("a caller's text stays text, its numbers stay exact, and a lost connection shows", async (t) => {
  const { page, cameleer, park, signIn } = await open(t);
  park('{"orderId": "<img src=x onerror=alert(1)>\\u202e", "amount": 9007199254740993}');
  cameleer("tool", "call", "lookup", "--principal=<b>bold</b>\u200b");
  await signIn();
  assert.match(
    await page.locator("pre").innerText(),
    /"<img src=x onerror=alert\(1\)>\\u202e",\s+"amount": 9007199254740993/,
  );
  await page.getByRole("cell", { name: "<b>bold</b>\\u200b" }).waitFor();
  assert.equal(await page.locator("main img, td b").count(), 0);

  cameleer("stop");
  await page.getByRole("alert").getByText("The connection is lost").waitFor();
});
