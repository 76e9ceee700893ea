-- Holds tables in several ways, prints the size of its heap, and rests. All its data has "secret".
local function many(count)
  local all = {}
  for i = 1, count do all[i] = { i } end
  return all
end

local cache = { orders = {} }
package.loaded["app.cache"] = cache
for i = 1, 30000 do cache.orders["secret" .. i] = { lines = { i, i }, customer = "secret" .. -i } end
cache["secret" .. #arg] = { ["secret" .. #arg] = many(500) }
WEAK = setmetatable({}, { __mode = "v" })
for key, order in pairs(cache.orders) do WEAK[#WEAK + 1] = order.lines end
function order_of(key) return cache.orders[key].lines end

local function make_counter()
  local seen = many(2000)
  return function() return #seen end
end
counter = make_counter()

worker = coroutine.create(function()
  local pending = many(3000)
  coroutine.yield()
  return pending
end)
coroutine.resume(worker)

for _ = 1, 5000 do chain = { rest = chain } end
function second() return chain.rest end

local backlog = many(4000)
collectgarbage()
print("ready")
print(collectgarbage("count") * 1024)
io.stdout:flush()
while io.read() do
  for i = 1, 10000 do backlog[#backlog + 1] = { i } end
  print("grown")
  io.stdout:flush()
end
