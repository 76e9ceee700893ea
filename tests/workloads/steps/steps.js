// For tests/walks: the first turn notes its own stacks, and the last is stepped through.
const fs = require("fs");
const stacks = [];
const byte = Buffer.alloc(1);
const turns = Number(process.argv[2]);
let noting = false;

function note() {
  Error.prepareStackTrace = (_, calls) => calls.filter((call) => call.getFileName() === __filename);
  const calls = new Error().stack.slice(1).reverse();
  stacks.push(calls.map((call) => [call.getFunctionName(), call.getLineNumber()]).slice(1));
}

function leaf(number) {
  noting && note();
  return number + 1;
}

function thrower() {
  noting && note();
  throw 1;
}

function middle() {
  leaf(1, 2, 3);
  thrower();
}

function* produce() {
  noting && note();
  yield 1;
  leaf();
}

function Made() {
  this.value = leaf(2);
}

function scenario() {
  try {
    middle();
  } catch {
    noting && note();
  }
  [3, 4].map(leaf);
  new Made();
  leaf.apply(null, [5]);
  for (const value of produce()) noting && note(value);
}

function main() {
  for (let turn = 0; turn < turns; turn++) {
    noting = turn === 0;
    if (turn === turns - 1) fs.writeSync(1, `ready\n${JSON.stringify(stacks)}\n`);
    fs.readSync(0, byte, 0, turn === turns - 1 ? 1 : 0);
    scenario();
  }
  fs.readSync(0, byte);
}

main();
