// Before etcd's next minor, each member runs the patch release that etcd's upgrade guide asks for.
import { stopoverSettings } from '../../cluster/gates/skew.ts';
import { controlPlaneGroup } from '../../cluster/rollout.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { HostSpec } from '../../cluster/spec.ts';
import { etcdVersionOf, imagesOf } from '../../cluster/versions.ts';
import { hook, identify } from './change-host.ts';
import { rolling } from './rolling.ts';
import type { Applying, Work } from './work.ts';

/** It goes by what each member runs, so an operation that is taken up again never moves one back. */
export async function passEtcdStopover(op: Applying, work: Work, site: Site, hosts: HostSpec[]): Promise<void> {
  const settings = stopoverSettings(op.record.applied, site.settings);
  if (!settings || !work.allows('etcd/local')) return;
  const { rollout } = op.input.cluster;
  const stopover = op.site(settings);
  const nodes = await Promise.all(hosts.filter(isControlPlane).map((host) => identify(op, host)));
  const due = await op.anywhere(undefined, 'etcd/versions').etcdMembersBefore(site, nodes, etcdVersionOf(settings));
  if (due.length === 0) return;
  await op.everywhere(due, (node) => op.on(node, 'stage').stageImages(site, node, [imagesOf(settings).etcd]));
  await op.anywhere(undefined, 'etcd/snapshot').snapshotBeforeEtcd(stopover, op.record, due);
  const group = {
    ...controlPlaneGroup(op.input.cluster, due, rollout.canary),
    title: `etcd ${etcdVersionOf(settings)}`,
  };
  await rolling(op, group, async (host) => {
    const node = await identify(op, host);
    await hook(op, site, node, rollout, 'before');
    await op.on(node, 'control-plane', 'committed').controlPlane(stopover, node, ['etcd']);
    await hook(op, site, node, rollout, 'after');
  });
}
