// Hashing a large program costs more than most steps, so each connection remembers digests by the file's version: its
// size, device, inode and change time. No write leaves the change time as it was, and no program can set it.

export const VERSION_OF = `
version_of() { stat -L -c %s:%d:%i:%.9Z -- "$1"; }
`;

const LEAST_BYTES = 2 ** 20;
const KEPT = 32;

/** A second write within the same tick of the file system's clock would not show, so a fresh file is not remembered. */
export function isSettled(version: string, nowSeconds: number): boolean {
  const changed = version.split(':').at(-1) ?? '';
  return nowSeconds - Number(changed) > (changed.endsWith('.000000000') ? 2 : 0.05);
}

export class KnownDigests {
  readonly #digests = new Map<string, string>();

  all(): Map<string, string> {
    return new Map(this.#digests);
  }

  learn(version: string, digest: string): void {
    if (!(parseInt(version, 10) >= LEAST_BYTES)) return;
    this.#digests.set(version, digest);
    for (const old of [...this.#digests.keys()].slice(0, -KEPT)) this.#digests.delete(old);
  }
}

const byConnection = new WeakMap<object, KnownDigests>();

export function knownDigestsOf(connection: object): KnownDigests {
  const known = byConnection.get(connection) ?? new KnownDigests();
  byConnection.set(connection, known);
  return known;
}
