// Arranges an operation's steps as hosts by phases.
import type { Step } from '../../cluster/operation.ts';

/** From the most to the least in need of attention. */
export const STATES = ['parked', 'stopped', 'skipped', 'running', 'done'] as const;

export interface Row {
  /** Absent for work on the cluster as a whole. */
  host?: string;
  name?: string;
  state: Step['state'] | 'idle';
  steps: Step[];
}

/** Of several, the latest that is most in need of attention. */
export function foremost(steps: Step[]): Step | undefined {
  return STATES.map((state) => steps.findLast((step) => step.state === state)).find(Boolean);
}

/** With few hosts only failures move to the top, so that the other rows stay where they are. */
export function rowsOf(steps: Step[], hosts: { address: string; name?: string }[], few: number): Row[] {
  const rows = new Map<string | undefined, Row>();
  for (const { address: host, name } of hosts) rows.set(host, { host, name, state: 'idle', steps: [] });
  for (const step of steps) {
    const row = rows.get(step.host) ?? { host: step.host, state: 'idle', steps: [] };
    row.steps.push(step);
    rows.set(step.host, { ...row, name: step.name ?? row.name });
  }
  const order: Row['state'][] = rows.size > few ? [...STATES] : STATES.slice(0, 3);
  const rank = ({ state }: Row) => (order.includes(state) ? order.indexOf(state) : order.length);
  return [...rows.values()]
    .map((row): Row => ({ ...row, state: foremost(row.steps)?.state ?? 'idle' }))
    .sort((a, b) => rank(a) - rank(b));
}

/** One order for all hosts' phases, in which the host that has had the most reads from left to right. */
export function phasesOf(rows: Row[]): string[] {
  const sequences = rows.map(({ steps }) => [
    ...new Set(steps.flatMap(({ phase, earlier }) => [...(earlier?.phases ?? []), phase])),
  ]);
  const phases: string[] = [];
  for (const sequence of sequences.sort((a, b) => b.length - a.length)) {
    let after = -1;
    for (const phase of sequence) {
      if (!phases.includes(phase)) phases.splice(after + 1, 0, phase);
      after = Math.max(after, phases.indexOf(phase));
    }
  }
  return phases;
}
