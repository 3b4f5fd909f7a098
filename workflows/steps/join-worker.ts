// Joining workers in batches. They start once the cluster runs, so they wait for nothing on their way.
import type { HostSpec } from '../../cluster/spec.ts';
import { spread } from '../runtime/batching.ts';
import { defineHostTask } from '../runtime/host-task.ts';
import { arrive, enlist, markJoined, startKubelet } from './join-steps.ts';
import { kubeletCertificate, preflight } from './shared.ts';
import type { Applying, Work } from './work.ts';

const joinWorker = defineHostTask(
  'join',
  async (op, host, { ignore, prepared, marked }: { ignore: string[]; prepared: boolean; marked: boolean }) => {
    const site = op.site();
    const node = await preflight(op, host, ignore);
    await enlist(op, site, node, prepared);
    await kubeletCertificate(op, site, node);
    await startKubelet(op, site, node);
    await arrive(op, site, node, marked);
    await markJoined(op, site, node);
  },
);

export function joinWorkers(op: Applying, work: Work, hosts: HostSpec[]): Promise<void> {
  const ignore = op.input.ignorePreflightErrors;
  const args = { ignore, prepared: work.allows('prepare'), marked: work.allows('mark-control-plane') };
  const done = ({ address }: HostSpec) => void work.done.add(address);
  return spread(op, hosts, joinWorker(args, done));
}
