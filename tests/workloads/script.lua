-- usage: script.lua MODE [SIZE]. For every version from 5.1.
local size = tonumber(arg[2])
local load_text = loadstring or load
local truth = {}

local function burn(seconds)
  local start, sum = os.clock(), 0
  repeat
    for i = 1, 20000 do
      sum = sum + i % 7 -- the hot line
    end
  until os.clock() - start >= seconds
  return os.clock() - start
end

-- A coroutine's traceback ends at its own bottom, so those of its resumers are added.
local resumers = {}
local function witness()
  truth[#truth + 1] = debug.traceback("", 2) .. table.concat(resumers)
  burn(0.03)
end

local function resume(how, ...)
  table.insert(resumers, 1, "\nresumed" .. debug.traceback("", 1)) how(...)
  table.remove(resumers, 1)
end

function global_function() witness() end
local object = { field = function() witness() end }
function object:method() witness() end
package.loaded.library = { exported = function() witness() end }
local function tail_called() witness() end
local function tail_calls() return tail_called() end
local function failing() witness() error("on purpose") end
local function handler() witness() end
local function varargs(...) witness() return ... end
local function generator() witness() coroutine.yield() witness() end
local function nesting() resume(coroutine.wrap(generator)) end

local modes = {}

function modes.shapes()
  local function local_function() witness() end
  local meta = setmetatable({}, {
    __index = function() witness() end,
    __add = function() witness() end,
  })
  local library = require("library")
  local_function()
  global_function()
  object.field()
  object:method()
  library.exported()
  tail_calls()
  varargs(1, 2, 3)
  pcall(failing)
  xpcall(failing, handler)
  local _ = meta.missing, meta + 1
  for _ in function() witness() end do end
  string.gsub("a", "a", function() witness() end)
  local thread = coroutine.create(generator)
  resume(coroutine.resume, thread)
  resume(coroutine.resume, thread)
  resume(coroutine.wrap(nesting))
  load_text("local call = ...\ncall()")(witness)
  load_text("local call = ...\n" .. string.rep("x = 1\n", 3000) .. "call()", "=large")(witness)
  local quoted = {}
  for i, text in ipairs(truth) do
    quoted[i] = '"' .. text:gsub('"', '\\"'):gsub("\n", "\\n"):gsub("\t", "") .. '"'
  end
  print("[" .. table.concat(quoted, ",") .. "]")
end

local function large() return (burn(size * 0.05)) end
local function small()
  local start = os.clock()
  repeat string.rep("x", 100):gsub("x", "y") until os.clock() - start >= size * 0.02
  return os.clock() - start
end
local function failures()
  local start = os.clock()
  repeat
    pcall(error)
    coroutine.wrap(function() coroutine.yield({}) end)()
  until os.clock() - start >= size * 0.03
  return os.clock() - start
end

function modes.shares()
  local a, b, c = 0, 0, 0
  for _ = 1, 10 do
    a, b, c = a + large(), b + small(), c + failures()
  end
  print(string.format('{"large": %f, "small": %f, "failures": %f}', a, b, c))
end

-- All have one name and one size, and each gets the memory of the one before.
function modes.recycle()
  for number = 0, 39 do
    local text = "local burn = ... local function NAME() burn(0.01) end NAME()"
    load_text(text:gsub("NAME", string.format("made_%02d", number)), "=made")(burn)
    collectgarbage()
  end
end

local kept = {}
local function keep() kept[#kept + 1] = string.rep("x", 1024 * 1024) .. #kept end

function modes.memory()
  for _ = 1, 20 do keep() end
  collectgarbage()
  collectgarbage("stop")
  io.stdout:write(collectgarbage("count") * 1024, "\n")
  io.stdout:flush()
  io.read()
end

local function down(depth)
  if depth > 1 then down(depth - 1) else burn(1e9) end
end

function modes.deep() down(size) end

print("ready")
io.stdout:flush()
if arg[1] ~= "deep" then io.read() end
modes[arg[1]]()
