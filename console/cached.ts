/** A slow reading that any number of tabs share. It is taken only on demand, and never twice at once. */
export class Cached<T> {
  readonly #read: () => Promise<T>;
  readonly #maxAgeMs: number;
  #last?: Promise<T>;
  #pending?: Promise<T>;
  #freshUntil = 0;
  #takenAt = 0;
  #expiries = 0;

  constructor(maxAgeMs: number, read: () => Promise<T>) {
    this.#maxAgeMs = maxAgeMs;
    this.#read = read;
  }

  /** A failure is kept as long as a value, so that a dead host is not asked more often than a live one. */
  fresh(): Promise<T> {
    if (this.#last && performance.now() < this.#freshUntil) return this.#last;
    return (this.#pending ??= this.#renew());
  }

  /** Never waits: a stale reading is given while the next is taken. Undefined until there is one. */
  latest(): Promise<T | undefined> {
    this.fresh().catch(() => undefined);
    return this.#last ?? Promise.resolve(undefined);
  }

  /** As `latest`, but a reading from before this long ago counts as none. */
  recent(ms: number): Promise<T | undefined> {
    const last = this.latest();
    return performance.now() - this.#takenAt <= ms ? last : Promise.resolve(undefined);
  }

  /** Also covers a reading that is under way, which may have looked too early. */
  expire(): void {
    this.#freshUntil = 0;
    this.#expiries++;
  }

  #renew(): Promise<T> {
    const expiries = this.#expiries;
    const reading = this.#read().finally(() => {
      [this.#last, this.#pending, this.#takenAt] = [reading, undefined, performance.now()];
      if (expiries === this.#expiries) this.#freshUntil = performance.now() + this.#maxAgeMs;
    });
    return reading;
  }
}
