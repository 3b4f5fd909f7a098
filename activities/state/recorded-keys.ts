// The SSH host keys that a cluster's record vouches for.
import { hostPool } from '../../access/pool.ts';
import { CLUSTER_RECORD } from '../../cluster/paths.ts';
import type { Member } from '../../cluster/records.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { Cluster, HostSpec } from '../../cluster/spec.ts';
import { clusterRecordIn } from './records.ts';

export const overSsh = ({ queue }: HostSpec) => queue === undefined;

/** From the first control-plane host whose own key is known already. */
async function recordedMembers(cluster: Cluster, home: string): Promise<Member[]> {
  const pool = hostPool({ home });
  const asked = cluster.hosts
    .filter(isControlPlane)
    .filter(overSsh)
    .map(async ({ address, ssh }) => {
      const host = pool.host({ address, ssh: { ...ssh, hostKeys: 'strict' } });
      const record = clusterRecordIn(await host.read([CLUSTER_RECORD]));
      if (record?.name !== cluster.name) throw new Error(`${address} has no record of the cluster.`);
      return record.members;
    });
  return Promise.any(asked)
    .catch(() => [])
    .finally(() => pool.close());
}

/** The hosts are asked once, and only when a key is met that nothing else knows. */
export function recordedKeys(cluster: Cluster, home: string): (address: string) => Promise<string | undefined> {
  let members: Promise<Member[]> | undefined;
  return async (address) => {
    if (address.startsWith('bastion ')) return undefined;
    return (await (members ??= recordedMembers(cluster, home))).find((member) => member.address === address)?.hostKey;
  };
}
