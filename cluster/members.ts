// Which of the hosts that a survey saw are the cluster's own.
import { hostProblems } from './gates/ownership.ts';
import type { PlanBasis } from './plan.ts';
import { Failure } from './problem.ts';
import type { Cluster } from './spec.ts';
import { identified, type Survey } from './survey.ts';

/** The hosts that answered and are this cluster's, for an operation that joins none. */
export function membersOf(cluster: Cluster, { hosts, record }: Survey): PlanBasis['hosts'] {
  return hosts.flatMap(({ spec, seen }) => {
    const member = record?.members.find(({ address }) => address === spec.address);
    if (!seen || !(seen.record ?? seen.cluster ?? member)) return [];
    // The file's edits to a name or a role are for `apply` to refuse; here the host is taken as it joined.
    const joined = {
      ...spec,
      name: seen.record?.name ?? member?.name,
      role: seen.record?.role ?? member?.role ?? spec.role,
    };
    if (hostProblems(joined, seen, { id: record?.id, name: cluster.name }, member).length > 0) return [];
    try {
      return [identified(joined, seen, member)];
    } catch (error) {
      if (error instanceof Failure) return [];
      throw error;
    }
  });
}
