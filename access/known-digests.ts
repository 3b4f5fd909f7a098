// Hashing a large program costs more than most steps, so digests are remembered by the file's version: its size, device,
// inode and change time. No write leaves the change time as it was, and no program can set it.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { z } from 'zod';

export const VERSION_FORMAT = '%s:%d:%i:%.9Z';
export const VERSION_OF = `
version_of() { stat -L -c ${VERSION_FORMAT} -- "$1"; }
`;

const LEAST_BYTES = 2 ** 20;
const KEPT = 128;

/** A second write within the same tick of the file system's clock would not show, so a fresh file is not remembered. */
export function isSettled(version: string, nowSeconds: number): boolean {
  const changed = version.split(':').at(-1) ?? '';
  return nowSeconds - Number(changed) > (changed.endsWith('.000000000') ? 2 : 0.05);
}

const savedSchema = z.object({ format: z.literal(1), digests: z.array(z.tuple([z.string(), z.hash('sha256')])) });

/** Of one machine. With a file they outlast the process. It is only a cache, so no fault of that file is an error. */
export class KnownDigests {
  readonly #file?: string;
  readonly #digests: Map<string, string>;
  readonly #hashing = new Map<string, Promise<string>>();

  constructor(file?: string) {
    this.#file = file;
    try {
      this.#digests = new Map(file ? savedSchema.parse(JSON.parse(readFileSync(file, 'utf8'))).digests : []);
    } catch {
      this.#digests = new Map();
    }
  }

  of(version: string): string | undefined {
    return this.#digests.get(version);
  }

  /** All who ask at the same time share one call of `hash`. Only a `settled` file is remembered. */
  async once(version: string, settled: boolean, hash: () => Promise<string>): Promise<string> {
    const known = this.of(version);
    if (known !== undefined) return known;
    const hashing = this.#hashing.get(version) ?? hash().finally(() => this.#hashing.delete(version));
    this.#hashing.set(version, hashing);
    const digest = await hashing;
    if (settled && this.of(version) === undefined) this.learn(version, digest);
    return digest;
  }

  learn(version: string, digest: string): void {
    if (!(parseInt(version, 10) >= LEAST_BYTES)) return;
    this.#digests.set(version, digest);
    for (const old of [...this.#digests.keys()].slice(0, -KEPT)) this.#digests.delete(old);
    if (!this.#file) return;
    try {
      mkdirSync(dirname(this.#file), { recursive: true, mode: 0o700 });
      writeFileSync(this.#file, JSON.stringify({ format: 1, digests: [...this.#digests] }), { mode: 0o600 });
    } catch {
      // The next command hashes again.
    }
  }
}
