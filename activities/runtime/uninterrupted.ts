// Work that an executor lets finish when it is told to stop, such as a restart that has begun.
import type { Context } from '@temporalio/activity';
import { messageOf } from '../../cluster/problem.ts';

interface Section {
  what: string;
  ended: Promise<unknown>;
}

const everywhere = new Set<Section>();

async function allEnded(sections: Set<Section>): Promise<void> {
  while (sections.size > 0) await Promise.all([...sections].map(({ ended }) => ended));
}

/** What this process is in the middle of. */
export const unfinished = (): string[] => [...new Set([...everywhere].map(({ what }) => what))];
export const finished = (): Promise<void> => allEnded(everywhere);

export const isShutdown = (reason: unknown) => messageOf(reason) === 'WORKER_SHUTDOWN';

/** The uninterrupted sections of one attempt. */
export class Sections {
  readonly #open = new Set<Section>();
  readonly #abort = new AbortController();
  readonly #cancellation: AbortSignal;

  constructor(cancellation: AbortSignal) {
    this.#cancellation = cancellation;
    cancellation.addEventListener('abort', () => this.#passOn());
    this.#passOn();
  }

  /** The attempt's cancellation. That by a shutdown is held back while a section is open. */
  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  async run<T>(what: string, work: () => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    if (this.#open.size > 0) return work();
    // The section must count as open before its work begins, as that may open another at once.
    const result = Promise.resolve().then(work);
    const section: Section = { what, ended: result.catch(() => undefined).then(() => this.#close(section)) };
    for (const sections of [this.#open, everywhere]) sections.add(section);
    await section.ended;
    return result;
  }

  ended(): Promise<void> {
    return allEnded(this.#open);
  }

  #close(section: Section): void {
    for (const sections of [this.#open, everywhere]) sections.delete(section);
    this.#passOn();
  }

  #passOn(): void {
    const reason: unknown = this.#cancellation.reason;
    if (this.#cancellation.aborted && !(isShutdown(reason) && this.#open.size > 0)) this.#abort.abort(reason);
  }
}

const byAttempt = new WeakMap<Context, Sections>();

export function sectionsOf(context: Context): Sections {
  const sections = byAttempt.get(context) ?? new Sections(context.cancellationSignal);
  byAttempt.set(context, sections);
  return sections;
}
