// Keeps a Progress small at any size of fleet. The audit trail has all that is left out here.
import type { Progress, Step } from '../../cluster/operation.ts';

const WITH_EVIDENCE = 50;
const SENTENCES = 100;

/** A batched host's finished steps become its last one. Those of the `live` hosts stay, as their batch lists them too. */
function folded(steps: Step[], live: Set<string | undefined>): Step[] {
  const last = new Map<string | undefined, Step>();
  const kept = steps.flatMap((step, index) => {
    if (!step.batched) return [step.state === 'running' ? { ...step, index } : step];
    if (step.state !== 'done' || live.has(step.host)) return [step];
    const before = last.get(step.host);
    const earlier = before && {
      phases: [...(before.earlier?.phases ?? []), before.phase],
      changes: (before.earlier?.changes ?? 0) + before.changed.length,
    };
    last.set(step.host, { ...step, problems: [], earlier });
    return [];
  });
  return [...kept, ...last.values()].sort((a, b) => a.startedAt - b.startedAt);
}

export function abridged(progress: Progress, live: Set<string | undefined>): Progress {
  if (!progress.steps.some(({ batched }) => batched)) return progress;
  let troubled = 0;
  const steps = folded(progress.steps, live).map((step) =>
    step.batched && step.problems.length > 0 && ++troubled > WITH_EVIDENCE
      ? { ...step, problems: step.problems.map(({ evidence, output, ...problem }) => problem) }
      : step,
  );
  const { left } = progress;
  const more = `\`slipway history\` has ${left.length - SENTENCES} more such lines.`;
  return { ...progress, steps, left: left.length > SENTENCES ? [more, ...left.slice(-SENTENCES)] : left };
}
