// An HTTP server with four workers, each on a port of its own. The third keeps what it answers.
/* eslint no-redeclare: ["error", { "builtinGlobals": false }] */
const http = require("http");
const v8 = require("v8");
const { Worker, isMainThread, parentPort, threadId, workerData } = require("worker_threads");

const sessions = [];

function remember() {
  sessions.push(Array.from({ length: 10000 }, (_, index) => ({ index })));
}

function answer(request, response) {
  if (request.url !== "/heap") remember();
  if (threadId !== 3) sessions.pop();
  const { used_heap_size: used, heap_size_limit: limit } = v8.getHeapStatistics();
  response.end(JSON.stringify({ used, limit }));
}

if (isMainThread) {
  const ports = [];
  for (let index = 0; index < 4; index++) {
    const resourceLimits = { maxOldGenerationSizeMb: 200 + index, maxYoungGenerationSizeMb: 6 };
    const options = { workerData: index, resourceLimits, ...(index ? {} : { name: "<first>" }) };
    new Worker(__filename, options).on("message", ([place, port]) => {
      ports[place] = port;
      if (ports.filter(Boolean).length === 4) console.log(`ready\n${JSON.stringify(ports)}`);
    });
  }
} else {
  const server = http.createServer(answer);
  server.listen(0, "127.0.0.1", () => parentPort.postMessage([workerData, server.address().port]));
}
