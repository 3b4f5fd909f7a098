// Watches a cluster from the outside while it is changed: a writer, a caller of the web Service, and etcd's members.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { readKubeconfig } from '../../render/pki/kubeconfigs.ts';
import type { LabHost } from '../lab/index.ts';
import { eventually } from './eventually.ts';
import { linesOf, PKI } from './hosts.ts';
import type { Sample, Targets } from './load.ts';
import { seconds } from './log.ts';
import { root } from './program.ts';
import type { Trial } from './trial.ts';
import { NODE_PORT } from './workload.ts';

export interface Report {
  /** The names of the ConfigMaps whose creation the API confirmed. */
  acknowledged: string[];
  lost: string[];
  /** The longest time without a success, in milliseconds. */
  writeGap: number;
  callGap: number;
  /** The largest set of etcd members that were down at once. */
  mostDown: string[];
}

export interface Monitor {
  /** The addresses of the members that missed the latest round. */
  down: () => string[];
}

export async function lostWrites(trial: Trial, acknowledged: string[]): Promise<string[]> {
  const stored = new Set(linesOf(await eventually(() => trial.kubectl('get', 'configmaps', '--output=name'))));
  return acknowledged.filter((name) => !stored.has(`configmap/${name}`));
}

export function assertDataAndQuorum({ lost, mostDown }: Report): void {
  assert.deepEqual(lost, [], 'Acknowledged writes were lost.');
  assert(mostDown.length < 2, `etcd members were down together: ${mostDown.join(', ')}.`);
}

async function targetsOf(trial: Trial): Promise<Targets> {
  const admin = readKubeconfig(await readFile(trial.kubeconfig, 'utf8'));
  const [source] = trial.controlPlane;
  assert(admin && source);
  const read = (name: string) => source.sh(`cat ${PKI}/etcd/${name}`);
  return {
    configMaps: {
      url: `https://${trial.lab.endpoint}/api/v1/namespaces/default/configmaps`,
      prefix: `write-${randomBytes(3).toString('hex')}`,
      credentials: { ca: admin.ca, ...admin.pair },
    },
    service: trial.workers.map(({ address }) => `http://${address}:${NODE_PORT}/`),
    etcd: {
      addresses: trial.controlPlane.map(({ address }) => address),
      credentials: {
        ca: await read('ca.crt'),
        cert: await read('healthcheck-client.crt'),
        key: await read('healthcheck-client.key'),
      },
    },
  };
}

class Tally {
  readonly acknowledged: string[] = [];
  readonly successes = { write: [] as number[], call: [] as number[] };
  /** When each member first answered. A joining host counts as a member from then on. */
  readonly members = new Map<string, number>();
  latest = { at: 0, down: [] as string[] };
  mostDown: string[] = [];

  /** Returns what is worth a line in the log. */
  add(sample: Sample): string | undefined {
    if (sample.client !== 'etcd') {
      if (sample.error !== undefined) return `${sample.client} ${sample.subject}: ${sample.error}`;
      this.successes[sample.client].push(sample.at);
      if (sample.client === 'write') this.acknowledged.push(sample.subject);
      return undefined;
    }
    const { at, up } = sample;
    for (const address of up) if (!this.members.has(address)) this.members.set(address, at);
    const down = [...this.members].filter(([address, since]) => since < at && !up.includes(address)).map(([a]) => a);
    const news = down.join() !== this.latest.down.join();
    if (down.length > this.mostDown.length) this.mostDown = down;
    if (at > this.latest.at) this.latest = { at, down };
    return news ? `etcd members down at ${new Date(at).toISOString()}: ${down.join(', ') || 'none'}` : undefined;
  }

  longestGap(client: 'write' | 'call', from: number, to: number): number {
    const times = [from, ...this.successes[client].filter((at) => at > from && at < to), to];
    return times.reduce((longest, at, index) => Math.max(longest, at - (times[index - 1] ?? at)), 0);
  }
}

/** Runs `work` under load. The web Service must be deployed; `joining` is a control-plane host that is not up yet. */
export async function monitored(
  trial: Trial,
  work: (monitor: Monitor) => Promise<unknown>,
  joining?: LabHost,
): Promise<Report> {
  const { lab, log } = trial;
  const targets = await targetsOf(trial);
  const tally = new Tally();
  const load = lab.spawn(process.execPath, ['--import', 'tsx', join(import.meta.dirname, 'load.ts')], { cwd: root });
  const closed = once(load, 'close');
  load.stdin.on('error', () => undefined).write(`${JSON.stringify(targets)}\n`);
  createInterface({ input: load.stderr }).on('line', (line) => log.say(`monitor: ${line}`));
  createInterface({ input: load.stdout }).on('line', (line) => {
    const news = tally.add(JSON.parse(line));
    if (news) log.write(`monitor: ${news}`);
  });

  let from, to;
  try {
    const members = trial.controlPlane.filter((host) => host !== joining).map(({ address }) => address);
    const warm = () => {
      assert(tally.successes.write.length > 0, 'The monitor cannot write.');
      assert(tally.successes.call.length > 0, 'The monitor cannot reach the Service.');
      assert.deepEqual([...tally.members.keys()].sort(), members.sort());
    };
    await eventually(warm, { seconds: 60, everyMs: 100 });
    from = Date.now();
    await work({ down: () => tally.latest.down });
    to = Date.now();
    assert.equal(load.exitCode ?? load.signalCode, null, 'The monitor ended early.');
  } finally {
    load.stdin.end();
    await closed;
  }

  const { acknowledged, mostDown } = tally;
  const lost = await lostWrites(trial, acknowledged);
  const [writeGap, callGap] = [tally.longestGap('write', from, to), tally.longestGap('call', from, to)];
  log.say(
    `Over ${seconds(to - from)}: ${acknowledged.length} writes acknowledged, ${lost.length} lost; longest gap ` +
      `${seconds(writeGap)} for writes and ${seconds(callGap)} for the Service; most etcd members down: ${mostDown.length}.`,
  );
  return { acknowledged, lost, writeGap, callGap, mostDown };
}
