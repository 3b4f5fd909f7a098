// A fleet of fake clusters, each in a world of its own, with its files in one folder.
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { openCluster } from '../../client/cluster.ts';
import { FleetClient } from '../../client/fleet/index.ts';
import { AUDIT, CLUSTER_RECORD, HOST_RECORD } from '../../cluster/paths.ts';
import { openKeyring } from '../../workers/codec/keyring.ts';
import { runWorker } from '../../workers/operator/worker.ts';
import { Line } from '../fakes/line.ts';
import { kubeletProgram } from '../fakes/machine.ts';
import { World } from '../fakes/world.ts';
import { addressOf, type File, NEW, OLD, textOf } from './operator.ts';

/** The worlds share their addresses, so a host is found by its cluster's SSH user. `waves` has the clusters' names. */
export async function newFleet(folder: string, env, name: string, waves, base: File = { hosts: ['cp1'] }) {
  await mkdir(folder, { recursive: true });
  await openKeyring(env.SLIPWAY_HOME);
  for (const version of [OLD, NEW]) await writeFile(join(folder, `kubelet-${version}`), kubeletProgram(version));
  const names: string[] = waves.flatMap(({ clusters }) => clusters);
  const worlds = Object.fromEntries(names.map((each) => [each, new World()]));
  for (const world of Object.values(worlds)) for (const host of base.hosts) world.add(host, addressOf(host));
  const connect = () => {
    const lines = Object.fromEntries(names.map((each) => [each, new Line(worlds[each])]));
    return { lines, hosts: (contact) => lines[contact.ssh.user].host(contact) };
  };
  const own = connect();
  const options = { env, hosts: own.hosts, pollMs: 1, backoffMs: 1 };
  const path = join(folder, 'fleet.yaml');
  const fileOf = (cluster: string) => join(folder, `${cluster}.yaml`);
  const listed = waves.map((wave) => ({ ...wave, clusters: wave.clusters.map((each) => `${each}.yaml`) }));
  await writeFile(path, stringify({ apiVersion: 'slipway/v1', kind: 'Fleet', name, waves: listed }));

  async function write(change: Partial<File>, clusters = names) {
    for (const each of clusters) {
      const cluster = { name: each, ssh: { user: each }, ...base.cluster, ...change.cluster };
      await writeFile(fileOf(each), textOf({ ...base, ...change, cluster }));
    }
  }
  await write({});

  const ends = [];
  const closing = (client) => (ends.push(() => client.close()), client);
  async function worker(files = [path]) {
    const [log, told, { lines, hosts }] = [[], new AbortController(), connect()];
    const listen = { host: '127.0.0.1', port: 0 };
    const note = (level, message, fields) => message !== 'attempt' && log.push({ level, message, ...fields });
    const ended = runWorker({ env, hosts, pollMs: 1, files, listen, graceMs: 0, signal: told.signal, log: note });
    const stop = () => (told.abort(), ended);
    ends.push(stop);
    while (!log.some(({ message }) => message === 'healthy'))
      await Promise.race([ended, new Promise((resolve) => setTimeout(resolve, 50))]);
    const metrics = async () => (await fetch(`${log.find(({ url }) => url).url}/metrics`)).text();
    return { log, lines, stop, metrics };
  }

  const client = closing(await FleetClient.open(path, options));
  const rollouts = await client.rollouts();
  const follow = (how = {}) => rollouts.follow(() => undefined, how);
  return {
    ...{ path, worlds, options, client, rollouts, write, worker, follow, fileOf },
    open: async (cluster: string) => closing(await openCluster(fileOf(cluster), options)),
    apply: async (how = {}) => (await rollouts.start(await client.plan(), how), follow(how)),
    steer: async (command, ...clusters) => (await rollouts.steer({ command, clusters }), follow()),
    /** Before a worker is started. The copy has no audit trail. */
    copy(from: string, to: string) {
      const twin = (worlds[to] = worlds[from].clone());
      for (const { disk } of twin.machines.values()) {
        disk.remove(AUDIT);
        for (const record of [CLUSTER_RECORD, HOST_RECORD].filter((each) => disk.file(each)))
          disk.write(record, disk.text(record).replaceAll(`"${from}"`, `"${to}"`), 0o600);
      }
      own.lines[to] = new Line(twin);
    },
    versions: () => names.map((each) => worlds[each].kubeletOf('cp1')?.kubelet.version),
    async close() {
      while (ends.length > 0) await ends.pop()();
    },
  };
}

/** `NAME STATE` for each cluster. */
export const turnsIn = ({ waves }) =>
  waves.flatMap(({ clusters }) => clusters.map(({ name, state }) => `${name} ${state}`));
