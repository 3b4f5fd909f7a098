// How an operation stands, in a word and in a sentence. Neither holds a time, as they are read aloud on each change.
import type { Progress } from '../../cluster/operation.ts';
import { listed, whoOf } from './words.ts';

export const stateOf = ({ state }: Progress, interrupted: boolean) =>
  interrupted && state === 'running' ? 'interrupted' : state;

const SENTENCES: Record<Progress['state'], string> = {
  running: 'is under way.',
  parked: 'is parked.',
  waiting: 'is waiting.',
  done: 'is done.',
  incomplete: 'ended with hosts skipped.',
  refused: 'was refused, and changed nothing.',
  held: 'stopped, because another operation holds the cluster.',
  failed: 'failed.',
  cancelled: 'was cancelled.',
};

const WAITS = { approval: 'needs approval.', window: 'waits for a change window.', resume: 'is paused.' };

export function sentenceOf({ state, steps, waiting }: Progress, interrupted: boolean): string {
  const parked = [...new Set(steps.filter((step) => step.state === 'parked').map(whoOf))];
  if (state === 'running' && interrupted) return 'was interrupted, and nothing is running it.';
  if (parked.length > 0) return `needs attention on ${listed(parked)}.`;
  if (state === 'running' && waiting?.for === 'resume') return 'will pause at the next safe point.';
  return waiting ? WAITS[waiting.for] : SENTENCES[state];
}
