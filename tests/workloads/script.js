// usage: script.js MODE [SIZE]
const fs = require("fs");
const size = Number(process.argv[3]);
const truth = new Set();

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

const describe = (call) => [call.getFunctionName(), call.getFileName(), call.getEnclosingLineNumber(), call.getLineNumber()];
let notes = true;

function witness() {
  if (!notes) return;
  Error.stackTraceLimit = 100;
  Error.prepareStackTrace = (_, calls) => calls.map(describe);
  truth.add(JSON.stringify(new Error().stack.slice(1).reverse())); burn(0.012);
}

class Cart {
  constructor() {
    witness();
  }

  method() {
    [1].forEach(() => {
      witness();
    });
  }
}

function* produce() {
  yield witness();
}

function visit() {
  const cart = new Cart();
  cart.method();
  return produce().next();
}

// The same calls are noted at ever longer intervals, so in each tier.
function shapes() {
  for (let round = 0, next = 0; round < size; round++) {
    notes = round === next;
    next = notes ? 4 * next + 3 : next;
    visit();
  }
  console.log(`[${[...truth]}]`);
}

function large(count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum = (sum + i * 3) % 7;
  return sum;
}

function small(count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum = (sum + i * 5) % 11;
  return sum;
}

// It is called often enough that both are inlined into it.
function both(used, count) {
  const start = clock();
  used.sum += large(7 * count);
  const middle = clock();
  used.sum += small(3 * count);
  used.large += middle - start;
  used.small += clock() - middle;
}

function shares() {
  const used = { large: 0, small: 0, sum: 0 };
  for (let round = 0; round < 20000; round++) both(used, 1);
  used.large = used.small = 0;
  measured(used);
  console.log(JSON.stringify({ large: used.large, small: used.small }));
}

function measured(used) {
  while (used.large + used.small < size) both(used, 40000);
}

function recycle() {
  for (let number = 0; number < 40; number++) {
    const name = `made_${String(number).padStart(2, "0")}`;
    new Function("burn", `return function ${name}() { burn(0.01); }`)(burn)();
    globalThis.gc();
  }
}

// Each new function is optimised, and then deoptimised by other types. A full heap keeps the
// collector busy, and what survives in it leaves pages to compact.
function churn() {
  const kept = new Array(40000);
  for (let number = 0, end = clock() + size; clock() < end; number++) {
    const made = new Function(`
      function inner_${number}(a, b) { return [a + b]; }
      return function outer_${number}(kept, value, count) {
        for (let i = 0; i < count; i++) kept[(i * 7) % kept.length] = inner_${number}(value, i);
      };`)();
    for (const value of [1, 0.5, "a"]) for (let i = 0; i < 30; i++) made(kept, value, 2000);
  }
}

// Six hundred bytes of bytecode keep a function from being inlined, so each call has a frame.
const padding = "if (depth === -1) depth = Math.max(depth, 1, 2, 3);".repeat(20);

function deep() {
  let call = () => burn(1e9);
  for (let i = 0; i < size; i++) {
    call = new Function("next", `return function level_${i}(depth) { ${padding} return next(depth) + 1; }`)(call);
  }
  call(0);
}

fs.writeSync(1, "ready\n");
if (process.argv[2] !== "deep") fs.readSync(0, Buffer.alloc(1));
({ shapes, shares, recycle, churn, deep })[process.argv[2]]();
