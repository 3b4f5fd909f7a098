import { fewOfEachKind, type Group, groupedBy } from '../../cluster/lists.ts';
import type { Step } from '../../cluster/operation.ts';

export interface Parking {
  steps: Group<Step>;
  /** They have the very same reasons and evidence. Otherwise they share only their phase and the name of the problem. */
  alike: boolean;
}

export const kindOf = ({ phase, problems }: Step) => `${phase} ${problems[0]?.name}`;

/** The parked steps, in a number of groups that does not grow with the cluster. */
export function parkingsOf(steps: Step[]): Parking[] {
  const causes = groupedBy(
    steps.filter(({ state }) => state === 'parked'),
    ({ phase, problems }) => JSON.stringify([phase, problems.map(({ reason, evidence }) => [reason, evidence])]),
  );
  return fewOfEachKind(causes, ([first]) => kindOf(first)).map(([first, ...others]) => ({
    steps: [...first, ...others.flat()],
    alike: others.length === 0,
  }));
}
