// Holds objects in several ways, prints the size of its heap, and rests. All its data has "secret".
const fs = require("fs");
const v8 = require("v8");
const COUNT = 3000;

class Price {}
class Line { constructor() { this.price = new Price(); } }
class Order {
  #notes = [new Note()];
  constructor() { this.lines = [new Line(), new Line()]; }
  notes() { return this.#notes; }
}
class Note {}
class Link { constructor(next) { this.next = next; } }
class Enclosed {}
class Global {}
class Waiting {}

const many = (Type) => Array.from({ length: COUNT }, () => new Type());
const orders = new Map();
const byName = {};
const weak = [];
const bytes = Buffer.alloc(1 << 20);
const text = fs.readFileSync(__filename, "latin1").padEnd(1 << 20, "secret").toLowerCase();
let chain = null;

for (let i = 0; i < 10 * COUNT; i++) orders.set(`secret${i}`, new Order());
for (let i = 0; i < 3; i++) byName[`secret${i}`] = { [`secret${i}`]: many(Price) };
for (const order of orders.values()) weak.push(new WeakRef(order.lines));
for (let i = 0; i < COUNT; i++) chain = new Link(chain);
globalThis.registry = many(Global);

const counter = (() => {
  const seen = many(Enclosed);
  return () => seen.length;
})();

module.exports = () => [orders, byName, weak, bytes, text, chain, counter];
setTimeout((waiting) => waiting, 1e9, many(Waiting));
process.stdin.on("data", () => {
  for (let i = 0; i < COUNT; i++) orders.set(`secret${orders.size}`, new Order());
  console.log("grown");
});
setImmediate(() => console.log(`ready\n${v8.getHeapStatistics().used_heap_size}`));
