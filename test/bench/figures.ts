import { cpus } from 'node:os';
import type { StepEvent } from '../harness/command.ts';

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

/** The processor time that the whole machine has used since it booted. */
export function busySeconds(): number {
  return cpus().reduce((sum, { times: { user, nice, sys, irq } }) => sum + user + nice + sys + irq, 0) / 1000;
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** From the last step backwards, each time to the step that ended last before this one began. Short steps are left out. */
export function criticalPath(events: StepEvent[]): string {
  const began = new Map<string, number>();
  const steps = events.flatMap(({ who, phase, what, after }) => {
    const title = `${who} ${phase}`;
    const from = began.get(title) ?? after;
    if (what === 'done') began.delete(title);
    else began.set(title, from);
    // A record only waits behind the step that holds its host.
    return what === 'done' && phase !== 'record' ? [{ title, from, to: after }] : [];
  });
  const path = [];
  for (let step = steps.pop(); step; step = steps.pop()) {
    path.unshift(step);
    // Lines come in batches, so a step's end and its successor's start may show the same moment.
    while (steps.length > 0 && steps[steps.length - 1].to > step.from + 50) steps.pop();
  }
  const at = (ms: number) => (ms / 1000).toFixed(1).padStart(7);
  return [{ title: 'start, survey and plan', from: 0, to: events[0]?.after ?? 0 }, ...path]
    .filter(({ from, to }) => to - from >= 1000)
    .map(({ title, from, to }) => `${at(from)} to ${at(to)}  ${title}`)
    .join('\n');
}
