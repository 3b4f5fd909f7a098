/** First come, first served, by key. */
export class Locks {
  readonly #last = new Map<string, Promise<unknown>>();

  holding<T>(key: string, work: () => Promise<T>): Promise<T> {
    const result = (this.#last.get(key) ?? Promise.resolve()).then(work);
    this.#last.set(
      key,
      result.catch(() => undefined),
    );
    return result;
  }
}
