import { appendFileSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { harnessCache } from './program.ts';

export const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;

/** Everything that happened in one lab, each line with the seconds since the start. */
export class Log {
  readonly path: string;
  readonly #began = Date.now();

  constructor(name: string) {
    this.path = join(harnessCache, 'logs', `${name}-${new Date().toISOString().replace(/\D/g, '').slice(0, 14)}.log`);
    mkdirSync(dirname(this.path), { recursive: true });
    this.say(`Log: ${this.path}`);
  }

  write(line: string): string {
    const stamped = `[${seconds(Date.now() - this.#began).padStart(8)}] ${line}\n`;
    appendFileSync(this.path, stamped);
    return stamped;
  }

  /** Also on the terminal, at once: Vitest would hold `console` back. */
  say(line: string): void {
    process.stderr.write(this.write(line));
  }

  tail(lines: number): string {
    return readFileSync(this.path, 'utf8').split('\n').slice(-lines).join('\n');
  }
}
