// The clusters of a fleet, each opened by itself, so that one which is broken or silent hides no other.
import { basename } from 'node:path';
import pLimit from 'p-limit';
import type { Fleet } from '../../cluster/fleet.ts';
import { type Problem, refusal } from '../../cluster/problem.ts';
import { loadFleet } from '../../config/fleet.ts';
import { loadCluster } from '../../config/load.ts';
import { type ClientOptions, type ClusterClient, openCluster } from '../cluster.ts';
import type { KnownCluster } from '../known.ts';
import { problemsOf } from '../problems.ts';

const CLUSTERS_AT_ONCE = 8;

/** A file that cannot be read goes by its own name. */
export interface FleetMember extends KnownCluster {
  wave: string;
}

export type Answer<T> = FleetMember & ({ value: T } | { value?: undefined; problems: Problem[] });

export async function readFleet(path: string): Promise<Fleet & { members: FleetMember[] }> {
  const fleet = loadFleet(path);
  const members: FleetMember[] = [];
  for (const { name: wave, files } of fleet.waves) {
    for (const file of files) {
      const name = (await loadCluster(file).catch(() => undefined))?.cluster.name;
      const twin = members.find((each) => each.name === name);
      if (twin)
        throw refusal(
          'SameCluster',
          `${twin.file} and ${file} both describe cluster ${twin.name}.`,
          'Leave one of them out.',
        );
      members.push({ name: name ?? basename(file), file, wave });
    }
  }
  return { ...fleet, members };
}

/** `words` are the names of clusters and waves. None choose all. */
export function membersNamed(members: FleetMember[], words: string[]): FleetMember[] {
  const tidy = words.map((word) => word.trim().toLowerCase());
  const stray = tidy.find((word) => !members.some(({ name, wave }) => word === name || word === wave));
  if (stray !== undefined)
    throw refusal(
      'Fleet',
      `The fleet has no cluster or wave ${JSON.stringify(stray)}.`,
      '`slipway validate` lists them.',
    );
  return members.filter(({ name, wave }) => tidy.length === 0 || tidy.includes(name) || tidy.includes(wave));
}

export function askEach<T>(
  members: FleetMember[],
  options: ClientOptions,
  work: (client: ClusterClient, member: FleetMember) => Promise<T>,
): Promise<Answer<T>[]> {
  return pLimit(CLUSTERS_AT_ONCE).map(members, async (member): Promise<Answer<T>> => {
    try {
      const client = await openCluster(member.file, options);
      return { ...member, value: await work(client, member).finally(() => client.close()) };
    } catch (error) {
      return { ...member, problems: problemsOf(error) };
    }
  });
}
