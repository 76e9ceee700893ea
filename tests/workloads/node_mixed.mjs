// usage: node_mixed.mjs ADDON. Spends time in each kind of code, and does what each event sees.
import fs from "fs";
import { createRequire } from "module";

const callBack = createRequire(import.meta.url)(process.argv[2]);
const kept = [];

// (func (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
const countdown = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(
  "0061736d0100000001050160017f0003020100070501016600000a10010e000340200041016b22000d000b0b", "hex"))).exports.f;

function repeat(work) {
  for (const end = Date.now() + 120; Date.now() < end;) work();
}

function größe(a, b) {
  return Math.sin(a) - Math.sin(b);
}

function sorts() { Array.from({ length: 3000 }, Math.random).sort(größe); }
function matches() { /a(b+)+c/.test("abbbbbbbbbbbbbbbbd"); }
function inner() { for (let i = 0; i < 1e5; i++) kept.length += 0; }
function callsAddon() { callBack(inner); }
function assembles() { countdown(1e6); }
function allocates() { kept.push(Buffer.allocUnsafeSlow(8 << 20).fill(1)); }
function grows() { for (let i = 0; i < 1e6; i++) kept.push({ i }); }
function sleeps() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200); }
function asks() { for (let i = 0; i < 50; i++) kept.push(process.ppid); }

function waits() {
  fs.readSync(0, Buffer.alloc(1));
}

fs.writeSync(1, "ready\n");
waits();
for (const work of [sorts, matches, callsAddon, assembles]) repeat(work);
for (const work of [allocates, grows, sleeps, asks]) work();
const spaces = createRequire(import.meta.url)("v8").getHeapSpaceStatistics();
fs.writeSync(1, `${JSON.stringify(Object.fromEntries(spaces.map((s) => [s.space_name, s.space_size])))}\n`);
waits();
