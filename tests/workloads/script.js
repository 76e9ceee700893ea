// usage: script.js MODE [SIZE]
const fs = require("fs");
const size = Number(process.argv[3]);
const truth = [];

function clock() {
  const usage = process.cpuUsage();
  return (usage.user + usage.system) / 1e6;
}

function burn(seconds) {
  const start = clock();
  let sum = 0;
  while (clock() - start < seconds) {
    for (let i = 0; i < 100000; i++) sum = (sum + i * 3) % 7;
  }
  return clock() - start + sum * 0;
}

function witness() {
  Error.stackTraceLimit = 100;
  Error.prepareStackTrace = (_, calls) => calls.map((call) => [call.getFunctionName(), call.getFileName(), call.getEnclosingLineNumber()]);
  truth.push(new Error().stack.reverse());
  burn(0.05);
}

class Cart {
  constructor() { witness(); }
  method() { [1].forEach(() => witness()); }
}

function large() { return burn(size * 0.07); }
function small() { return burn(size * 0.03); }

function shapes() {
  new Cart().method();
  console.log(JSON.stringify(truth));
}

function shares() {
  const used = { large: 0, small: 0 };
  for (let round = 0; round < 10; round++) {
    used.large += large();
    used.small += small();
  }
  console.log(JSON.stringify(used));
}

function recycle() {
  for (let number = 0; number < 40; number++) {
    const name = `made_${String(number).padStart(2, "0")}`;
    new Function("burn", `return function ${name}() { burn(0.01); }`)(burn)();
    gc();
  }
}

function deep(depth = size) { return depth > 1 ? deep(depth - 1) + 1 : burn(1e9); }

fs.writeSync(1, "ready\n");
if (process.argv[2] !== "deep") fs.readSync(0, Buffer.alloc(1));
({ shapes, shares, recycle, deep })[process.argv[2]]();
