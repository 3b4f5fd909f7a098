import { uuid4 } from '@temporalio/workflow';
import { type ClusterRecord, withMembers } from '../../cluster/records.ts';
import { isControlPlane } from '../../cluster/site.ts';
import { saveRecord } from '../runtime/claim.ts';
import type { Applying } from './work.ts';

/** The cluster's id and its hosts' keys are on the control plane before any host is changed. */
export function recordMembers(op: Applying): Promise<void> {
  const { name, settings } = op.input.cluster;
  const fresh = { applied: settings, started: settings.version };
  const seed = op.nodes.find(isControlPlane)?.address ?? '';
  const first: ClusterRecord = {
    format: 1,
    id: uuid4(),
    name,
    revision: [0, 0],
    stage: 'new',
    seed,
    members: [],
    ...fresh,
  };
  return saveRecord(
    op,
    (record) => ({
      ...(record.stage === 'new' && fresh),
      members: withMembers(
        record.members,
        [...op.hosts.values()].map(({ member }) => member),
      ),
    }),
    op.stored ?? first,
  );
}
