-- For tests/walks: the first turn notes its own stacks, and the last is stepped through.
local stacks, noting, resumer = {}, true, ""

-- A function has no name of its own, so it is known by its first line.
local function frames_from(level)
    local frames = ""
    for depth = level + 1, 100 do
        local info = debug.getinfo(depth, "Sl")
        if info and info.currentline > 0 then
            frames = ("[%d, %d],"):format(info.linedefined, info.currentline) .. frames
        end
    end
    return frames
end

local function note()
    stacks[#stacks + 1] = "[" .. (resumer .. frames_from(2)):sub(1, -2) .. "]"
end

local function leaf(number)
    if noting then note() end
    return number
end

local function thrower()
    if noting then note() end
    error(true)
end

local function middle()
    leaf(1)
    thrower()
end

local function produce()
    while true do
        leaf(2)
        coroutine.yield()
    end
end

local producer = coroutine.create(produce)

local function scenario()
    pcall(middle)
    if noting then note() end
    string.gsub("a", "a", leaf)
    resumer = noting and frames_from(1) coroutine.resume(producer) resumer = ""
end

for turn = 1, 3 do
    noting = turn == 1
    if turn == 3 then
        print("ready\n[" .. table.concat(stacks, ",") .. "]")
        io.stdout:flush()
        io.stdin:read(1)
    end
    scenario()
end
io.stdin:read(1)
