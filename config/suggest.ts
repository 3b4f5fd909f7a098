// "Did you mean".
import { distance } from 'fastest-levenshtein';

const bare = (word: string) => word.toLowerCase().replace(/[^a-z0-9]/g, '');

/** The candidate that differs only by case, punctuation or a slip or two. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  const typed = bare(word.slice(0, 100));
  const [best] = candidates
    .map((name) => ({ name, slips: distance(typed, bare(name)) }))
    .sort((a, b) => a.slips - b.slips);
  return best && best.slips <= Math.max(2, typed.length / 5) && best.slips < typed.length ? best.name : undefined;
}

/** A fix that lists what is valid, led by the likeliest. */
export function oneOf(word: string, candidates: readonly string[]): string {
  const guess = nearest(word, candidates);
  return `${guess === undefined ? '' : `Did you mean ${guess}? `}Use one of: ${candidates.join(', ')}.`;
}
