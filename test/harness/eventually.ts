import { setTimeout as sleep } from 'node:timers/promises';

/** Repeats a check until it passes. At the deadline, which only stops a hang, its last failure is thrown. */
export async function eventually<T>(check: () => T | Promise<T>, { seconds = 120, everyMs = 1000 } = {}): Promise<T> {
  const deadline = Date.now() + seconds * 1000;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(everyMs);
    }
  }
}
