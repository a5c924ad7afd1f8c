-- Sends numbered requests. Arguments: template file, first number, how many, "cycle" or "once", limit.
local head, tail, first, count, limit, built, sender
sent = 0 -- Global, since `done` runs in another interpreter and has to fetch it.

local function numbered(index)
  return head .. string.format("%012d", first + index) .. tail
end

local function tell(line)
  io.write(line, "\n")
  io.flush()
end

function setup(thread)
  sender = thread
end

function init(args)
  local template = wrk.format("POST", nil, nil, assert(io.open(args[1], "rb")):read("*a"))
  local from, to = template:find("############", 1, true)
  head, tail = template:sub(1, from - 1), template:sub(to + 1)
  first, count, limit = tonumber(args[2]), tonumber(args[3]), tonumber(args[5])
  if args[4] == "cycle" then
    built = {}
    for index = 0, count - 1 do built[index] = numbered(index) end
  end
end

function request()
  sent = sent + 1
  if sent == 2 then tell("started") end -- wrk takes the first only to inspect it.
  if sent == limit then
    wrk.thread:stop()
    tell("enough")
  end
  return built and built[sent % count] or numbered(sent - 1)
end

function done(summary, latency)
  local e = summary.errors
  tell(string.format("result %d %d %d %d %d %d", summary.requests, summary.duration, e.status,
    e.connect + e.read + e.write + e.timeout, latency.max, sender:get("sent")))
end
