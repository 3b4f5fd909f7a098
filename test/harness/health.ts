// What every finished operation must leave behind.
import assert from 'node:assert/strict';
import type { V1Node } from '@kubernetes/client-node';
import type { LabHost } from '../lab/index.ts';
import { apiServerVersion, etcdctl, etcdMembers, onEach, remains } from './hosts.ts';
import type { Trial } from './trial.ts';

const namesOf = (hosts: LabHost[]) => hosts.map(({ name }) => name).sort();

/** Exactly these Nodes exist, Ready, schedulable and at the trial's version. */
export async function assertNodes(trial: Trial, hosts = trial.hosts): Promise<void> {
  const nodes: V1Node[] = (await trial.get('nodes')).items;
  const found = nodes.map(({ metadata, spec, status }) => {
    const ready = status?.conditions?.find(({ type }) => type === 'Ready')?.status;
    const version = /[\d.]+/.exec(status?.nodeInfo?.kubeletVersion ?? '')?.[0];
    return `${metadata?.name} ${version} Ready=${ready}${spec?.unschedulable ? ' cordoned' : ''}`;
  });
  assert.deepEqual(
    found.sort(),
    namesOf(hosts).map((name) => `${name} ${trial.version} Ready=True`),
  );
}

/** Each control-plane host is a healthy voter of one etcd, and none could found another. */
export async function assertControlPlane({ controlPlane, version }: Trial): Promise<void> {
  await onEach(controlPlane, async (host) => {
    const members = (await etcdMembers(host)).map(({ name, voter }) => (voter ? name : `${name} (learner)`));
    assert.deepEqual(members, namesOf(controlPlane));
    await etcdctl(host, 'endpoint health');
    assert.doesNotMatch(await host.sh('cat /etc/kubernetes/manifests/etcd.yaml'), /initial-cluster-state=new/);
    assert.equal(await apiServerVersion(host), version);
    const served = JSON.parse(await host.sh(`curl -qsSfk --max-time 10 https://${host.address}:6443/version`));
    assert.equal(/[\d.]+/.exec(served.gitVersion)?.[0], version);
  });
}

export async function assertHealthy(trial: Trial): Promise<void> {
  await assertNodes(trial);
  await assertControlPlane(trial);
}

/** Healthy, and `plan` has nothing left to do. */
export async function assertConverged(trial: Trial): Promise<void> {
  await assertHealthy(trial);
  await trial.operator.run('plan', '--exit-code');
}

export async function assertWiped(hosts: LabHost[]): Promise<void> {
  assert.deepEqual(await onEach(hosts, remains), await onEach(hosts, async () => []));
}
