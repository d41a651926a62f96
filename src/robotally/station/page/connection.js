// The connection to the server. A request stays in localStorage until the server has written it to
// disk, and every retry uses the same id, so a press is neither lost nor duplicated.

import { accessStorage } from "./dom.js";

const POLL_INTERVAL_MS = 400;
const REQUEST_TIMEOUT_MS = 2500;
const MAX_CLOCK_SAMPLES = 20;

export class Connection {
  state = null; // the latest body of api/state
  networkError = "";
  pendingRequests = []; // in the order of the presses
  #receivedAt = 0;
  #clockOffsets = []; // server time minus local time; latency makes each an underestimate
  #isFlushing = false;
  #writeError = "";
  #nextSerial = 0;
  #resolvers = new Map(); // by request id

  constructor({ onChange, onRejection }) {
    Object.assign(this, { onChange, onRejection });
  }

  // The run's timer in seconds, extrapolated from the last response.
  get elapsed() {
    return this.state.run.elapsed_s + ((performance.now() - this.#receivedAt) / 1000) * this.state.speed;
  }

  get alarm() {
    const count = this.pendingRequests.length;
    const suffix = count ? ` ${count === 1 ? "1 press is" : `${count} presses are`} kept here until then.` : "";
    const error = this.networkError || this.#writeError;
    return error && error + suffix;
  }

  get storagePrefix() {
    return `robotally ${this.state.study} `;
  }

  // Resolves to the server's reason for a rejection, or to undefined once the request is on disk.
  queueRequest(fields) {
    const bytes = crypto.getRandomValues(new Uint8Array(12));
    const id = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
    const at = Date.now() / 1000 + Math.max(...this.#clockOffsets);
    const key = this.storagePrefix + id;
    const request = { ...fields, id, at, madeAt: Date.now(), serial: this.#nextSerial++, key };
    accessStorage((storage) => storage.setItem(key, JSON.stringify(request)));
    this.pendingRequests.push(request);
    this.onChange();
    this.#flushRequests();
    return new Promise((resolve) => this.#resolvers.set(id, resolve));
  }

  // It is never queued: a stop command must not run later than the operator expects.
  async retryStop() {
    await this.#fetchJson("api/retry-stop", { method: "POST" });
    this.onChange();
  }

  async pollState() {
    const isFirstPoll = !this.state;
    if (await this.#fetchJson("api/state")) {
      this.#restoreRequests(isFirstPoll ? -Infinity : REQUEST_TIMEOUT_MS);
      this.#flushRequests();
    }
    this.onChange();
    setTimeout(() => this.pollState(), POLL_INTERVAL_MS);
  }

  // Queues the stored requests of a reloaded or closed tab that are older than `minAgeMs`.
  #restoreRequests(minAgeMs) {
    const restored = accessStorage((storage) => Object.entries(storage), [])
      .filter(([key]) => key.startsWith(this.storagePrefix) && !this.pendingRequests.some((r) => r.key === key))
      .map(([, json]) => JSON.parse(json))
      .filter((request) => Date.now() - request.madeAt > minAgeMs);
    if (restored.length) {
      const requests = [...this.pendingRequests, ...restored];
      this.pendingRequests = requests.sort((a, b) => a.madeAt - b.madeAt || a.serial - b.serial);
    }
  }

  async #flushRequests() {
    if (this.#isFlushing) return;
    this.#isFlushing = true;
    while (this.pendingRequests.length && (await this.#postRequest(this.pendingRequests[0])));
    // A request that cannot be written must not block one that stops the robot.
    const endRequest = this.pendingRequests.slice(1).find((request) => request.action === "end");
    if (endRequest && this.#writeError) await this.#postRequest(endRequest);
    if (!this.pendingRequests.length) this.#writeError = "";
    this.#isFlushing = false;
    this.onChange();
  }

  // Returns whether the server accepted or finally rejected `request`.
  async #postRequest(request) {
    const { madeAt, serial, key, ...fields } = request;
    const response = await this.#fetchJson("api/requests", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ ...fields, age_s: Math.max(0, Date.now() - madeAt) / 1000 }),
    });
    if (!response) return false;
    this.#writeError = response.status >= 500 ? response.error : "";
    if (this.#writeError) return false;
    this.pendingRequests = this.pendingRequests.filter((other) => other !== request);
    accessStorage((storage) => storage.removeItem(key));
    if (response.error) this.onRejection(response.error);
    this.#resolvers.get(request.id)?.(response.error);
    this.#resolvers.delete(request.id);
    return true;
  }

  // Returns { status, error }, or null after a network or authentication failure.
  async #fetchJson(path, options = {}) {
    let response, body;
    try {
      response = await fetch(path, { ...options, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
      body = await response.json();
    } catch {
      this.networkError = "No connection to the station. Trying again.";
      return null;
    }
    if (!response.ok && (!options.method || [401, 403].includes(response.status))) {
      this.networkError = body.error;
      return null;
    }
    this.networkError = "";
    // Responses can arrive out of order. The log's entry count never decreases.
    if (response.ok && (body.study !== this.state?.study || body.entries >= this.state.entries)) {
      this.state = body;
      this.#receivedAt = performance.now();
      this.#clockOffsets = [...this.#clockOffsets.slice(-MAX_CLOCK_SAMPLES), body.now - Date.now() / 1000];
    }
    return { status: response.status, error: body.error };
  }
}
