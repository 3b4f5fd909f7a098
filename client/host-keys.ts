// The SSH host keys of a cluster: those that its record vouches for, and the pins for its file.
import { trustFor } from '../access/host-keys.ts';
import { hostPool } from '../access/pool.ts';
import { routeTo } from '../access/ssh-route.ts';
import { clusterRecordIn } from '../activities/records.ts';
import { CLUSTER_RECORD } from '../cluster/paths.ts';
import { Failure, type Problem } from '../cluster/problem.ts';
import type { Member } from '../cluster/records.ts';
import { isControlPlane } from '../cluster/site.ts';
import type { Cluster, HostSpec } from '../cluster/spec.ts';
import type { Surroundings } from '../activities/run.ts';
import { eachHost } from './survey.ts';

const overSsh = ({ queue }: HostSpec) => queue === undefined;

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

export interface Pins {
  hosts: { address: string; hostKey: string }[];
  bastions: { host: string; port: number; hostKey: string }[];
  problems: Problem[];
}

/** Logs in by the usual rules, so each key is one that is known, or that a person has just accepted. */
export async function pinsOf(cluster: Cluster, surroundings: Surroundings, home: string): Promise<Pins> {
  const bastions = new Map<string, Pins['bastions'][number]>();
  const problems: Problem[] = [];
  const hosts = await eachHost(cluster.hosts.filter(overSsh), async (spec) => {
    try {
      const hostKey = await surroundings.host(spec).hostKey();
      for (let hop = (await routeTo(spec)).via; hop; hop = hop.via) {
        const [known] = (await trustFor(hop, { home })).fingerprints;
        if (known) bastions.set(hop.address, { host: hop.host, port: hop.port, hostKey: known });
      }
      return hostKey === undefined ? [] : [{ address: spec.address, hostKey }];
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      problems.push(...error.problems);
      return [];
    }
  });
  return { hosts: hosts.flat(), bastions: [...bastions.values()], problems };
}
