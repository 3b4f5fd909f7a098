import assert from 'node:assert/strict';
import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { type Log, seconds } from './log.ts';

/** One progress line, such as `2030-01-01T10:00:00Z n1 certs: done in 2s`. */
export interface StepEvent {
  /** A node's name, an address or `cluster`. */
  who: string;
  phase: string;
  what: 'started' | 'continuing' | 'trying again' | 'done' | 'parked';
  /** Milliseconds from the command's start to the line's arrival. */
  after: number;
}

const PROGRESS_LINE = /^\S+Z (\S+) (\S+): (started|continuing|trying again|done|parked)\b/;

/** One run of `slipway`. */
export class Command {
  /** Both streams, line by line as they came. */
  output = '';
  readonly events: StepEvent[] = [];
  running = true;
  /** The exit code, or null after a signal. */
  readonly ended: Promise<number | null>;
  readonly #news = new EventEmitter();

  constructor(
    readonly title: string,
    private readonly child: ChildProcessWithoutNullStreams,
    log: Log,
  ) {
    const began = Date.now();
    log.write(`${child.pid} $ ${title}`);
    child.stdin.end();
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => {
        this.output += `${line}\n`;
        log.write(`${child.pid} | ${line}`);
        const [, who, phase, what] = PROGRESS_LINE.exec(line) ?? [];
        if (who && phase) this.events.push({ who, phase, what: what as StepEvent['what'], after: Date.now() - began });
        this.#news.emit('news');
      });
    }
    this.ended = once(child, 'close').then(([code]) => {
      this.running = false;
      log.say(
        `${child.pid} ${title}: ${code === null ? 'killed' : `exit ${code}`} after ${seconds(Date.now() - began)}`,
      );
      this.#news.emit('news');
      return code;
    });
  }

  /** Waits for the end, and returns the output if the command exited with this code. */
  async exits(wanted: number): Promise<string> {
    const code = await this.ended;
    assert(code === wanted, `${this.title} exited with ${code}, not ${wanted}:\n${this.output.slice(-3000)}`);
    return this.output;
  }

  /** The first such progress line, past or future. Undefined if the command ends without one. */
  async progress(wanted: (event: StepEvent) => boolean): Promise<StepEvent | undefined> {
    while (this.running && !this.events.some(wanted)) await once(this.#news, 'news');
    return this.events.find(wanted);
  }

  /** The steps that are under way, as far as the command has told. */
  openSteps(): StepEvent[] {
    const latest = new Map(this.events.map((event) => [`${event.who} ${event.phase}`, event]));
    return [...latest.values()].filter(({ what }) => what !== 'done' && what !== 'parked');
  }

  async kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    this.child.kill(signal);
    await this.ended;
  }
}
