// Each tool with its switch. A row has the same height whatever it says.

import { known, read } from "./api.js";
import { field, find, say, showRows } from "./dom.js";
import { lift, stop } from "./switches.js";

/**
 * @typedef {{calls: number, errors: number}} Activity
 * @typedef {{name: string, description: string, writes: boolean, isOn: boolean, isOffForSome: boolean, running: number, recent: Activity[]}} Tool
 */

/** @type {(svg: HTMLElement, recent: Activity[]) => void} */
function plot(svg, recent) {
  const most = Math.max(1, ...recent.map((minute) => minute.calls));
  const total = (/** @type {keyof Activity} */ kind) => recent.reduce((sum, minute) => sum + minute[kind], 0);
  for (const kind of /** @type {const} */ (["calls", "errors"])) {
    const bars = recent.map((minute, at) => `M${4 * at} 32v${-Math.ceil((32 * minute[kind]) / most)}h3V32z`);
    find(`.${kind}`, svg).setAttribute("d", bars.join(""));
  }
  svg.setAttribute("aria-label", `${total("calls")} calls and ${total("errors")} errors in 30 minutes`);
}

/** @type {(row: HTMLElement, tool: Tool) => void} */
function fill(row, { name, description, writes, isOn, isOffForSome, running, recent }) {
  row.hidden = !name.toLowerCase().includes(field("#find-tool").value.trim().toLowerCase());
  const button = field(".switch", row);
  say(button, isOn ? "On" : "Off");
  button.ariaLabel = name;
  button.ariaChecked = String(isOn);
  button.disabled = isOn ? document.body.classList.contains("only-views") : !known.mayAdminister;
  button.onclick = () => (isOn ? stop({ tool: name }) : lift({ tool: name }));
  say(find("h3", row), name);
  const facts = [
    writes ? "writes" : "reads",
    running ? `${running} running` : "",
    isOn && isOffForSome ? "off for some" : "",
  ];
  say(find(".facts", row), facts.filter(Boolean).join(", "));
  find(".facts", row).classList.toggle("writes", writes);
  say(find(".description", row), description);
  plot(find(".plot", row), recent);
}

export async function showTools() {
  /** @type {Tool[]} */
  const tools = await read("tools");
  showRows(find("#tool-list"), tools, { template: "#tool", key: (tool) => tool.name, fill });
}
