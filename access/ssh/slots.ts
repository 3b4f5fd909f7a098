import { onAbort } from '../host/exec.ts';

/** At most `size` holders at once; the rest wait in the order they came. */
export class Slots {
  private free: number;
  private readonly waiting = new Set<() => void>();

  constructor(size: number) {
    this.free = size;
  }

  /** Resolves to the function that gives the slot back, which may be called more than once. */
  async take(signal: AbortSignal): Promise<() => void> {
    signal.throwIfAborted();
    if (this.free > 0) this.free--;
    else await this.turn(signal);
    let held = true;
    return () => {
      if (!held) return;
      held = false;
      const [next] = this.waiting;
      if (next) next();
      else this.free++;
    };
  }

  private turn(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const admit = () => {
        this.waiting.delete(admit);
        resolve();
      };
      this.waiting.add(admit);
      onAbort(signal, () => this.waiting.delete(admit));
      onAbort(signal, reject);
    });
  }
}
