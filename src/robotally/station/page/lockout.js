// Disables the main button for a time after its action changes, so that a press that was meant for
// the previous action does nothing.

export class Lockout {
  #until = 0;
  #restartMs = 0;
  #timer;

  constructor(onExpiry) {
    this.onExpiry = onExpiry;
  }

  get isActive() {
    return performance.now() < this.#until;
  }

  // With `restartsOnPress`, the lockout ends only after `durationMs` without a press.
  startPeriod(durationMs, restartsOnPress) {
    this.#until = performance.now() + durationMs;
    this.#restartMs = restartsOnPress ? durationMs : 0;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(this.onExpiry, durationMs + 5);
  }

  recordPress() {
    if (this.isActive && this.#restartMs) this.startPeriod(this.#restartMs, true);
  }
}
