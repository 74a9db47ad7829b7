// The jobs of whoever is on call, on the dev console's page.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { LAPTOP, PHONE, Scene } from "./page-scene.ts";

const POLICY = `
operators: {view: ["token:guest"], administer: ["unix:*", "token:on-call"]}
rules:
  - {name: daily-refunds, tools: [refund], budget: {sum: args.amount, max: 500, window: 24h}, then: ask}
`;

test("a linked call is approved by keyboard with a reason, and its result outlasts a reload", async (t) => {
  const scene = await Scene.open(t, LAPTOP);
  const { page } = scene;
  scene.call(
    "edit",
    { old_string: "limit = 100\nretries = 2", new_string: "limit = 900\nretries = 2" },
    "coder",
  );
  await scene.signIn(`#call=${scene.call("refund", { orderId: "A-3", amount: 250 })}`);
  await page.locator(".linked [value=approve]:enabled").waitFor();
  assert.deepEqual(await page.locator("del, ins").allInnerTexts(), ["-limit = 100", "+limit = 900"]);
  await scene.look("laptop");

  await page.keyboard.press("Tab");
  await page.keyboard.type("the parcel was lost");
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await page.getByText("Refunded 250 on order A-3").waitFor();
  assert.match(
    scene.cameleer("audit", "log", "--decision=approved"),
    /by token:on-call; the parcel was lost/,
  );

  scene.call("broken", {});
  await scene.button("Approve", scene.card("broken")).click();
  await page.locator(".ending.failed").getByText("it FAILED").waitFor();
  await page.reload();
  await page.getByText("Refunded 250 on order A-3").waitFor();
  await page.locator(".ending.failed").getByText("it FAILED").waitFor();
});

test("on a phone, one button stops all writes, and an unknown outcome is not run again by a slip", async (t) => {
  const scene = await Scene.open(t, PHONE);
  const { page } = scene;
  const paying = scene.callOverMcp("payout", { sellerId: "S-1" });
  await scene.signIn("#tools");
  await page.getByText("writes, 1 running").waitFor();
  await scene.look("phone-tools");
  await scene.button("Stop all writes").tap();
  await page.getByRole("dialog").getByLabel("Reason").fill("INC-7");
  await page.getByLabel("Until").selectOption("an hour from now");
  await page.getByLabel("Cancel the calls that run").check();
  await scene.look("phone-stop");
  await scene.button("Stop").tap();
  await page.getByText("Stopped all writes. 1 call cancelled.").waitFor();
  await paying;
  await page.getByRole("switch", { name: "refund", checked: false }).waitFor();
  await page.getByRole("switch", { name: "lookup", checked: true }).waitFor();
  assert.match(scene.cameleer("tool", "list"), /\* --writes, by token:on-call .*, until .*: INC-7/);
  await page.getByRole("link", { name: "Writes are stopped" }).tap();
  await scene.button("Lift").tap();
  await scene.button("Stop all writes").waitFor();
  await scene.button("Close").tap();

  const lost = scene.callOverMcp("payout", { sellerId: "S-2" }).catch(() => {});
  while (!scene.cameleer("tool", "calls").includes("payout")) await page.waitForTimeout(20);
  scene.restartAfterAKill();
  await lost;
  await page.getByRole("link", { name: "Waiting" }).tap();
  const card = scene.card("S-2");
  await card.getByText(/It has run once, at .*\d\d:\d\d/).waitFor();
  await scene.button("Run again…", card).tap();
  await scene.button("Back").tap();
  await scene.look("phone-unknown");
  await scene.button("It was not done", card).tap();
  await card.getByText("Settled as not done").waitFor();
  assert.equal(scene.cameleer("audit", "log", "--decision=approved"), "");
});

test("among 1,000 waiting calls, another principal's is found, and the flood is denied at once", async (t) => {
  const scene = await Scene.open(t, PHONE, ["--prop=camel.ai.max-waiting-calls=1000"]);
  const { page } = scene;
  for (let start = 0; start < 1000; start += 50) {
    const orders = Array.from({ length: 50 }, (_, at) => `F-${start + at}`);
    await Promise.all(orders.map((orderId) => scene.callOverMcp("refund", { orderId, amount: 101 })));
  }
  scene.call("refund", { orderId: "long ".repeat(10_000), amount: 777 });
  await scene.signIn();
  const other = page.getByRole("article").nth(1);
  await other.getByText("777").waitFor();
  assert.equal(await page.title(), "(1001) shop – Cameleer");
  assert.ok(((await other.boundingBox())?.height ?? 1e6) < PHONE.viewport.height);
  assert.ok(((await other.getByLabel("Reason").boundingBox())?.width ?? 0) > 250);
  await scene.look("phone-waiting");

  await page.getByRole("combobox", { name: "Principal" }).selectOption("anonymous");
  await page.getByText("990 more calls").waitFor();
  await scene.button("Deny these…").tap();
  await page.getByRole("heading", { name: "Deny 1,000 calls by anonymous?" }).waitFor();
  await scene.button("Deny them").tap();
  await page.getByText("Denied 1,000 calls by anonymous.").waitFor();
  assert.equal(JSON.parse(scene.cameleer("tool", "approvals", "--json")).approvals.length, 1);

  await page.getByRole("link", { name: "Timeline" }).tap();
  await scene.button("Show older").tap();
  await page.locator("details").nth(59).waitFor();
  await page.getByLabel("Any text").fill('"F-999"');
  await page.keyboard.press("Enter");
  await page.getByText("That is all.").waitFor();
  assert.deepEqual(await page.locator(".verdict").allInnerTexts(), ["rejected", "approval-required"]);
});

test("no card moves, and a lost race is told from a lost answer", async (t) => {
  const scene = await Scene.open(t, PHONE);
  const { page } = scene;
  const [first, second] = ["A-1", "A-2", "A-3"].map((orderId) =>
    scene.call("refund", { orderId, amount: 101 }),
  );
  await scene.signIn();
  const top = () => scene.card("A-3").evaluate((card) => (card as HTMLElement).offsetTop);
  const before = await top();
  scene.cameleer("tool", "deny", first, "--reason=not ours");
  scene.call("refund", { orderId: "A-4", amount: 101 });
  const isInertAtFirst = await page.waitForFunction(() => document.querySelectorAll("fieldset")[3]?.disabled);
  assert.ok(await isInertAtFirst.jsonValue());
  await page.getByText(/It was denied by unix:.*: not ours/).waitFor();

  await page.route("**/command", (route) => {
    scene.cameleer("tool", "deny", second);
    return route.continue();
  });
  await scene.button("Approve", scene.card("A-2")).tap();
  await scene.card("A-2").getByText("Your decision was NOT applied. It was denied by unix:").waitFor();
  await page.route("**/command", async (route) => {
    await route.fetch();
    await route.abort();
  });
  await scene.button("Approve", scene.card("A-3")).tap();
  await scene.card("A-3").getByText("Your decision arrived. It was approved by you").waitFor();
  await scene.card("A-3").getByText("Refunded 101 on order A-3").waitFor();
  assert.equal(await top(), before);
});

test("a principal's timeline opens, budgets and grants show, and a guest can only look", async (t) => {
  const scene = await Scene.open(t, PHONE);
  const { page } = scene;
  scene.cameleer("policy", "apply", scene.write("policy.yaml", POLICY));
  for (const orderId of ["A-1", "A-2"]) scene.call("refund", { orderId, amount: 90 });
  scene.call("lookup", { orderId: "A-9" }, "other");
  scene.call("refund", { orderId: "A-3", amount: 400 });
  scene.cameleer("tool", "allow", "refund", "--for=1h", "--rule=daily-refunds", "--principal=night-shift");
  await scene.signIn("#timeline");
  await page.locator("summary", { hasText: "A-2" }).tap();
  await page.getByText("Refunded 90 on order A-2").waitFor();
  await scene.look("phone-timeline");
  await scene.button("Stop this principal…").tap();
  await scene.button("Stop").tap();
  await page.getByText("Stopped all tools for support-bot.").waitFor();
  await scene.button("Only this principal").tap();
  await page.locator("summary", { hasText: "A-9" }).waitFor({ state: "detached" });

  await page.getByRole("link", { name: "Limits" }).tap();
  const bar = page.getByRole("meter", { name: "180 of 500, by support-bot" });
  assert.equal(await bar.getAttribute("value"), "0.36");
  await scene.look("phone-limits");
  await scene.button("Revoke").tap();
  await page.getByText("Revoked the grant").waitFor();

  await scene.button("Sign out").tap();
  await scene.signIn("", "look");
  await scene.card("A-3").getByText("daily-refunds").waitFor();
  assert.equal(await page.getByRole("button", { name: /Approve|Deny|Stop/ }).count(), 0);
});

test("a caller's text stays text in its own direction, and a lost connection shows", async (t) => {
  const scene = await Scene.open(t, LAPTOP);
  const { page } = scene;
  scene.call("refund", '{"orderId": "<img src=x onerror=alert(1)>\\u202e", "amount": 9007199254740993}');
  scene.call("refund", { orderId: "שלום", amount: 500 }, "<b>bold</b>\u200b");
  await scene.signIn();
  await scene.card("<b>bold</b>\\u200b").waitFor();
  assert.deepEqual(await page.locator("dd").allInnerTexts(), [
    '"<img src=x onerror=alert(1)>\\u202e"',
    "9007199254740993",
    '"שלום"',
    "500",
  ]);
  assert.equal(await page.locator("main img, bdi b").count(), 0);
  const [firstLetter, lastLetter] = await page.getByText("שלום", { exact: true }).evaluate((value) =>
    [0, 3].map((at) => {
      const letter = new Range();
      letter.setStart(value.childNodes[0], at);
      letter.setEnd(value.childNodes[0], at + 1);
      return letter.getBoundingClientRect().x;
    }),
  );
  assert.ok(firstLetter > lastLetter);

  scene.cameleer("stop");
  await page.getByRole("alert").getByText("The connection is lost").waitFor();
  assert.equal(await page.title(), "(?) Cameleer");
});

test("behind a proxy, one sign-in serves every tab, and neither half of it is enough", async (t) => {
  const spare = createServer();
  await once(spare.listen(0, "127.0.0.1"), "listening");
  const port = String((spare.address() as AddressInfo).port);
  const behind = `http://127.0.0.1:${port}`;
  const proxy = createServer((asked, answer) => {
    const { method, headers } = asked;
    const passed = request(`${behind}${asked.url?.replace("/shop", "")}`, { method, headers }, (reply) => {
      reply.pipe(answer.writeHead(reply.statusCode ?? 502, reply.headers));
    });
    asked.pipe(passed.on("error", () => answer.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const front = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}/shop`;
  await once(spare.close(), "close");
  const scene = await Scene.open(
    t,
    LAPTOP,
    [`--prop=camel.server.public-url=${front}`, "--prop=camel.server.mcp-auth=none"],
    port,
  );
  t.after(() => proxy.close());
  const { page } = scene;
  await page.goto(`${front}/q/dev`);
  await page.getByLabel("token").fill("“wrong”");
  await page.keyboard.press("Enter");
  await page.getByText("not accepted").waitFor();
  await scene.signIn("", undefined, front);

  const tab = await page.context().newPage();
  await tab.goto(`${front}/q/dev#call=${scene.call("refund", { orderId: "A-1", amount: 200 })}`);
  await scene.button("Approve", tab).click();
  await tab.getByText("Refunded 200").waitFor();

  const [{ name, value, httpOnly, path }] = await page.context().cookies();
  assert.deepEqual([httpOnly, path], [true, "/shop/q/dev"]);
  const [proof] = await page.evaluate(() => Object.values(localStorage));
  const halves: Record<string, string>[] = [{ cookie: `${name}=${value}` }, { "x-cameleer-proof": proof }];
  const status = async (headers: Record<string, string>) =>
    (await fetch(`${front}/q/dev/approvals`, { headers })).status;
  assert.deepEqual(
    await Promise.all([...halves, { ...halves[0], ...halves[1] }].map(status)),
    [401, 401, 200],
  );

  await scene.button("Sign out", tab).click();
  await page.getByLabel("token").waitFor();
  assert.equal(await page.getByRole("article", { includeHidden: true }).count(), 0);
});
