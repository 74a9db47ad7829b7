-- wrk's side of the benchmark: `-- TOOL [SESSION]`. Every call has arguments of its own, and every answer is checked.

local run = ("%x"):format(os.time()) .. (os.getenv("RUN") or "")
local threads = {}
function setup(thread)
  table.insert(threads, thread)
end

good, bad, example = 0, 0, ""
local sent, head, before, after = 0, "", "", ""

function init(args)
  local headers = { ["content-type"] = "application/json", accept = "application/json, text/event-stream" }
  local meta = ""
  if args[2] then
    headers["mcp-session-id"], headers["mcp-protocol-version"] = args[2], "2025-11-25"
  else
    headers["mcp-protocol-version"], headers["mcp-method"], headers["mcp-name"] = "2026-07-28", "tools/call", args[1]
    meta = ',"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",'
      .. '"io.modelcontextprotocol/clientInfo":{"name":"wrk","version":"1"},'
      .. '"io.modelcontextprotocol/clientCapabilities":{}}'
  end
  head = wrk.format("POST", os.getenv("MCP_PATH") or "/mcp", headers):sub(1, -3) .. "content-length: "
  before = ',"method":"tools/call","params":{"name":"' .. args[1] .. '","arguments":{"id":"' .. run .. "-"
  after = '"}' .. meta .. "}}"
end

function request()
  sent = sent + 1
  local body = '{"jsonrpc":"2.0","id":' .. sent .. before .. sent .. after
  return head .. #body .. "\r\n\r\n" .. body
end

local expected = '"text":"Order ' .. run .. "-"
function response(status, _, body)
  if status == 200 and body:find(expected, 1, true) and not body:find("true", 1, true) then
    good = good + 1
  else
    bad, example = bad + 1, body
  end
end

function done(summary, latency)
  local errors, thread = summary.errors, threads[1]
  local failed = thread:get("bad") + errors.connect + errors.read + errors.write + errors.timeout
  print(("RESULT %d %d %d %d %s"):format(thread:get("good"), failed, summary.duration, latency:percentile(99), thread:get("example")))
end
