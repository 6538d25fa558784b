// Node.js commands that appear hung and then succeed. The first argument selects the case.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { createServer, get } from "node:http";
import { runInNewContext } from "node:vm";
import { Worker } from "node:worker_threads";

const DURATION_MILLISECONDS = 8000;

const createFlag = () => new Int32Array(new SharedArrayBuffer(4));

function setFlagFromWorker() {
  const flag = createFlag();
  const source = `
    const { workerData: flag } = require("node:worker_threads");
    setTimeout(() => {
      Atomics.store(flag, 0, 1);
      Atomics.notify(flag, 0);
    }, ${DURATION_MILLISECONDS});`;
  new Worker(source, { eval: true, workerData: flag });
  return flag;
}

const cases = {
  runDateLoop() {
    const deadline = Date.now() + DURATION_MILLISECONDS;
    while (Date.now() < deadline);
  },

  runAtomicsWaitTimeout() {
    Atomics.wait(createFlag(), 0, 0, DURATION_MILLISECONDS);
  },

  runAtomicsWaitForWorker() {
    Atomics.wait(setFlagFromWorker(), 0, 0);
  },

  runAtomicsSpin() {
    const flag = setFlagFromWorker();
    while (Atomics.load(flag, 0) === 0) Atomics.pause();
  },

  // The event loop never runs, because the microtask queue never empties.
  async runMicrotaskLoop() {
    while (performance.now() < DURATION_MILLISECONDS) await null;
  },

  runScriptTimeout() {
    assert.throws(() => runInNewContext("for (;;);", {}, { timeout: DURATION_MILLISECONDS }), {
      code: "ERR_SCRIPT_EXECUTION_TIMEOUT",
    });
  },

  runWorkerTerminated() {
    const worker = new Worker("for (;;);", { eval: true });
    setTimeout(() => worker.terminate(), DURATION_MILLISECONDS);
  },

  runSpawnTimeout() {
    const result = spawnSync("sleep", ["infinity"], { timeout: DURATION_MILLISECONDS });
    assert.equal(result.error.code, "ETIMEDOUT");
  },

  runSynchronousChild() {
    execFileSync("sleep", [String(DURATION_MILLISECONDS / 1000)]);
  },

  async runUnansweredRequest() {
    const server = createServer(() => {}).listen(0, "127.0.0.1");
    await once(server, "listening");
    const signal = AbortSignal.timeout(DURATION_MILLISECONDS);
    await once(get({ host: "127.0.0.1", port: server.address().port, signal }), "error");
    server.close();
    server.closeAllConnections();
  },
};

await cases[`run_${process.argv[2]}`.replace(/_(.)/g, (_, letter) => letter.toUpperCase())]();
