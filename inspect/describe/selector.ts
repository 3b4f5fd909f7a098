// Label selectors: what one matches, and how kubectl writes it.
import { z } from 'zod';
import { NONE } from './description.ts';
import { listOf, textMap, texts } from './metadata.ts';

export const requirement = z.object({ key: z.string(), operator: z.string(), values: texts });
type Requirement = z.infer<typeof requirement>;
export const selector = z.object({ matchLabels: textMap, matchExpressions: listOf(requirement) });
export type Selector = z.infer<typeof selector>;

function requirementsOf({ matchLabels, matchExpressions }: Selector): Requirement[] {
  const equal = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: '=', values: [value] }));
  return [...equal, ...matchExpressions].sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key));
}

/** An empty selector matches everything. */
export function selects(given: Selector, labels: Record<string, string>): boolean {
  return requirementsOf(given).every(({ key, operator, values }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
    return (value !== undefined && values.includes(value)) !== (operator === 'NotIn');
  });
}

export function requirementText({ key, operator, values }: Requirement): string {
  if (operator === '=') return `${key}=${values.join()}`;
  if (operator === 'Exists') return key;
  if (operator === 'DoesNotExist') return `!${key}`;
  return `${key} ${operator.toLowerCase()} (${[...values].sort().join()})`;
}

export function selectorText(given: Selector): string {
  return requirementsOf(given).map(requirementText).join() || NONE;
}
