import type { AdoptParams } from '../../cluster/adoption.ts';
import type { OperationParams } from '../../cluster/inputs.ts';
import type { Plan } from '../../cluster/plan.ts';
import type { ClusterRecord } from '../../cluster/records.ts';
import type { Draft } from '../draft.ts';

/** What `apply` does in place of a plan that has hosts to adopt. */
export function draftAdoption(
  plan: Plan,
  { cluster, basis }: Pick<OperationParams, 'cluster' | 'basis'>,
  record: ClusterRecord,
): Draft<AdoptParams> {
  const hosts = plan.adopts ?? [];
  const marked = plan.hosts
    .filter(
      ({ action, changes }) =>
        /^(none|change)$/.test(action) && !changes.some(({ phase }) => phase === 'mark-control-plane'),
    )
    .map(({ address }) => address);
  const summary = [
    `Adopts ${hosts.length} of the hosts of cluster ${cluster.name}: it records whose they are, and nothing restarts.`,
  ];
  return {
    kind: 'adopt',
    detail: hosts,
    plan,
    summary,
    warnings: plan.warnings,
    empty: false,
    params: { cluster, basis, record, hosts, marked },
  };
}
