// The SSH host keys of a cluster: those that its record vouches for, and the pins for its file.
import { trustFor } from '../access/ssh/host-keys.ts';
import { routeTo } from '../access/ssh/route.ts';
import type { ActivityDeps } from '../activities/runtime/run.ts';
import { overSsh } from '../activities/state/recorded-keys.ts';
import { Failure, type Problem } from '../cluster/problem.ts';
import type { Cluster } from '../cluster/spec.ts';
import { eachHost } from '../inspect/survey.ts';

export interface Pins {
  hosts: { address: string; hostKey: string }[];
  bastions: { host: string; port: number; hostKey: string }[];
  problems: Problem[];
}

/** Logs in by the usual rules, so each key is one that is known, or that a person has just accepted. */
export async function pinsOf(cluster: Cluster, deps: ActivityDeps, home: string): Promise<Pins> {
  const bastions = new Map<string, Pins['bastions'][number]>();
  const problems: Problem[] = [];
  const hosts = await eachHost(cluster.hosts.filter(overSsh), async (spec) => {
    try {
      const hostKey = await deps.host(spec).hostKey();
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
