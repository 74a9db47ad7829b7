// Signing in, the tabs, and the loop that keeps the open tab up to date.

import { complain, isSignedIn, known, Refusal, read, signIn, signOut } from "./api.js";
import { field, find, say } from "./dom.js";
import { showLimits } from "./limits.js";
import { showSwitches } from "./switches.js";
import { showTimeline } from "./timeline.js";
import { showTools } from "./tools.js";
import { forget, goTo, restore, showWaiting } from "./waiting.js";

const POLL_MS = 1000;
const TABS = ["waiting", "tools", "switches", "timeline", "limits"];
/** @type {Record<string, (() => Promise<void>) | undefined>} */
const LIVE = { waiting: showWaiting, tools: showTools, limits: showLimits };

/** The address's fragment, when its tab was opened. Nothing, until the operator is signed in. */
let opened = /** @type {string | undefined} */ (undefined);
let wake = () => {};

const tab = () => TABS.find((name) => location.hash === `#${name}`) ?? "waiting";

async function openTab() {
  const isFirst = opened === undefined;
  opened = location.hash;
  for (const name of TABS) {
    find(`#tab-${name}`).hidden = name !== tab();
    find(`nav [href="#${name}"]`).ariaCurrent = name === tab() ? "page" : null;
  }
  for (const row of document.querySelectorAll(".gone")) row.remove();
  if (isFirst) await restore();
  if (tab() === "timeline") showTimeline();
  const linked = location.hash.match(/^#call=(\w+)$/)?.[1];
  if (linked) await goTo(linked).catch(complain);
}

/** @type {(overview: import("./api.js").Overview) => void} */
function showHeader({
  name,
  protocol,
  operator,
  now,
  mayDecide,
  mayAdminister,
  waiting,
  writesAreOff,
  switches,
}) {
  Object.assign(known, { protocol, operator, now, mayAdminister });
  document.body.classList.toggle("only-views", !mayDecide);
  document.body.classList.toggle("administers", mayAdminister);
  document.title = `${waiting ? `(${waiting}) ` : ""}${name} – Cameleer`;
  say(find("h1"), name);
  say(find("#operator"), `${operator}${mayDecide ? "" : " (may only view)"}`);
  say(find("#waiting-count"), String(waiting ?? "?"));
  say(find("#switch-count"), String(switches.length));
  find("#stop-writes").hidden = writesAreOff;
  find("#writes-are-off").hidden = !writesAreOff;
  showSwitches(switches);
}

/** What the last operator saw is not for the next. */
function leave() {
  opened = undefined;
  forget();
  for (const list of document.querySelectorAll(".list")) list.replaceChildren();
  document.title = "Cameleer";
}

/** @type {() => Promise<string>} What is wrong, if anything. */
async function refresh() {
  try {
    showHeader(await read("overview"));
    find("#signed-in").hidden = false;
    if (opened !== location.hash) await openTab();
    await LIVE[tab()]?.();
    return "";
  } catch (error) {
    document.title = "(?) Cameleer";
    const what = error instanceof Refusal ? `It says: ${error.message}.` : "The connection is lost.";
    return `${what} What you see may be out of date. Trying again…`;
  }
}

find("#sign-in").onsubmit = async (event) => {
  event.preventDefault();
  const token = field("#token").value;
  field("#token").value = "";
  await signIn(token).then(wake, (error) => {
    const what =
      error instanceof Refusal ? "That token is not accepted." : "The integration does not answer.";
    say(find("#sign-in-note"), what);
  });
};
find("#sign-out").onclick = () => signOut().then(wake);
find("#notice button").onclick = () => {
  find("#notice").hidden = true;
};
for (const event of ["hashchange", "storage", "change", "input"]) addEventListener(event, () => wake());
addEventListener("click", () => wake());

async function keepUpToDate() {
  const woken = new Promise((resolve) => {
    wake = () => resolve(undefined);
  });
  const problem = isSignedIn() ? await refresh() : "";
  if (!isSignedIn()) {
    leave();
    find("#signed-in").hidden = true;
  }
  find("#sign-in").hidden = isSignedIn();
  find("main").classList.toggle("stale", problem !== "");
  say(find("#alert"), isSignedIn() ? problem : "");
  await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, POLL_MS))]);
  keepUpToDate();
}

keepUpToDate();
