// `cameleer login` against oidc-provider, a certified authorization server, on loopback. The MCP server that wants its
// tokens is a second Cameleer.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import Provider from "oidc-provider";

const BINARY = process.env.CAMELEER ?? join(import.meta.dirname, "../../target/debug/cameleer");
const TOKEN_SECONDS = 4;
const WHOAMI = `
- from:
    uri: ai-tool:whoami?readOnlyHint=true
    steps: [setBody: {header: CamelMcpSecurityPrincipalName}]
`;

interface Issuer {
  url: string;
  /** Who logs in next. */
  user: string;
  grants: string[];
  tokens: string[];
}

async function startIssuer(t: TestContext): Promise<Issuer> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const issuer: Issuer = { url, user: "", grants: [], tokens: [] };
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(url, {
    clients: [
      {
        client_id: "robot",
        client_secret: "robots-own-secret",
        grant_types: ["client_credentials"],
        response_types: [],
        redirect_uris: [],
      },
    ],
    jwks: { keys: [{ ...key, kid: "1", alg: "RS256" }] },
    cookies: { keys: ["cookies"] },
    scopes: ["openid", "offline_access", "tools"],
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    issueRefreshToken: () => true,
    rotateRefreshToken: true,
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: () => ({
          scope: "tools",
          audience: "whoami",
          accessTokenFormat: "jwt",
          accessTokenTTL: TOKEN_SECONDS,
        }),
      },
    },
  });
  provider.on("grant.success", (context) => {
    const { access_token, refresh_token } = context.body as Record<string, string>;
    issuer.grants.push(String(context.oidc.params?.grant_type));
    issuer.tokens.push(...[access_token, refresh_token].filter(Boolean));
  });
  const serve = provider.callback();
  server.on("request", async (request, response) => {
    if (!request.url?.startsWith("/interaction/")) {
      return serve(request, response);
    }
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId: issuer.user, clientId: String(params.client_id) });
    grant.addOIDCScope("offline_access tools");
    grant.addResourceScope(String(params.resource), "tools");
    const allowed = { login: { accountId: issuer.user }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, allowed);
  });
  return issuer;
}

/** Follows redirects with their cookies, as a browser would. */
async function browse(page: string): Promise<void> {
  const cookies = new Map<string, string>();
  for (let next: string | null = page; next !== null; ) {
    assert.equal(new URL(next).hostname, "127.0.0.1");
    const headers = { cookie: [...cookies.values()].join("; ") };
    const response: Response = await fetch(next, { redirect: "manual", headers });
    for (const [cookie] of response.headers.getSetCookie().map((line) => line.split(";"))) {
      cookies.set(cookie.split("=")[0], cookie);
    }
    const location = response.headers.get("location");
    assert.ok(location !== null || response.ok, await response.text());
    next = location && new URL(location, next).href;
  }
}

async function setUp(t: TestContext, ...options: string[]) {
  const issuer = await startIssuer(t);
  const home = mkdtempSync(join(tmpdir(), "cameleer-"));
  const place = { env: { CAMELEER_HOME: home }, cwd: home };
  const cameleer = (...words: string[]) =>
    new Promise<string>((done) => execFile(BINARY, [...words, "--json"], place, (_, out) => done(out))).then(
      JSON.parse,
    );
  t.after(async () => {
    await cameleer("stop", "*", "--force");
    rmSync(home, { recursive: true });
  });
  writeFileSync(join(home, "server.yaml"), WHOAMI);
  const jwt = { issuer: issuer.url, "jwks-url": `${issuer.url}/jwks`, audience: "whoami" };
  const auth = Object.entries(jwt).map(([key, value]) => `--prop=camel.server.mcp-jwt-${key}=${value}`);
  auth.push("--prop=camel.server.mcp-auth=jwt", "--prop=camel.server.mcp-required-scopes=tools");
  const server = await cameleer("run", "server.yaml", "--mcp", "--port=0", "--background", ...auth);
  const imported = [`url=${server.url}/mcp`, ...options].map((option) => `--prop=camel.ai.mcp.up.${option}`);
  const startGateway = () => cameleer("run", "--name=gateway", "--background", ...imported);
  await startGateway();

  async function logIn(user: string, ...flags: string[]): Promise<void> {
    issuer.user = user;
    const login = spawn(BINARY, ["login", "up", "--no-browser", ...flags], place);
    const ended = once(login, "exit");
    const [line] = await once(createInterface(login.stderr), "line");
    await browse(line.match(/http:\S+/)?.[0] ?? assert.fail(line));
    assert.deepEqual(await ended, [0, null]);
  }
  const whoami = async (principal: string): Promise<string> =>
    (await cameleer("tool", "call", "up_whoami", "gateway", `--principal=${principal}`)).text;
  return { issuer, home, cameleer, startGateway, logIn, whoami };
}

test("a login is used, refreshed, kept private and forgotten", { timeout: 120_000 }, async (t) => {
  const { issuer, home, cameleer, startGateway, logIn, whoami } = await setUp(t);
  const [down] = (await cameleer("tool", "servers", "gateway")).servers;
  assert.deepEqual([down.status, down.reason.includes("needs a login")], ["down", true]);

  await logIn("company");
  await logIn("ann", "--principal=ann");
  assert.deepEqual([await whoami("ben"), await whoami("ann")], ["company", "ann"]);

  await sleep(TOKEN_SECONDS * 1000);
  await cameleer("stop", "gateway");
  await startGateway();
  assert.deepEqual(await Promise.all(["ben", "ann", "ann"].map(whoami)), ["company", "ann", "ann"]);
  assert.ok(issuer.grants.includes("refresh_token"));

  const files = readdirSync(home, { recursive: true }).map((name) => join(home, String(name)));
  const hasToken = (file: string) => issuer.tokens.some((token) => readFileSync(file).includes(token));
  const holders = files.filter((file) => statSync(file).isFile() && hasToken(file));
  assert.deepEqual(
    holders.map((file) => [file.includes("/logins/"), statSync(file).mode & 0o777]),
    [
      [true, 0o600],
      [true, 0o600],
    ],
  );

  await cameleer("logout", "up", "--principal=ann");
  assert.equal(await whoami("ann"), "company");
  await cameleer("logout", "up");
  assert.match(await whoami("ann"), /needs a login/);
});

test("client credentials need no person, and are renewed", { timeout: 120_000 }, async (t) => {
  const { issuer, whoami } = await setUp(
    t,
    "clientId=robot",
    "clientSecret=robots-own-secret",
    "scopes=tools",
  );
  assert.equal(await whoami("ben"), "robot");
  const before = issuer.grants.length;
  await sleep(TOKEN_SECONDS * 1000);
  assert.equal(await whoami("ben"), "robot");
  assert.ok(issuer.grants.length > before);
});
