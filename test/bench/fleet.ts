// One size of the scale benchmark. It fails unless the fleet ends as it should.
import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { newBackupKey } from '../../access/crypto/age.ts';
import { takeBackup } from '../../activities/backup/take.ts';
import { certificateLines } from '../../cli/views/certificates.ts';
import { Journal } from '../../cli/views/journal.ts';
import { statusLines } from '../../cli/views/status.ts';
import { printed } from '../../cli/views/text.ts';
import { hasWork } from '../../cluster/plan.ts';
import { checkCertificates } from '../../inspect/certificates.ts';
import { statusOf } from '../../inspect/status.ts';
import { World } from '../fakes/world.ts';
import { addressOf, NEW, OLD, openOffice } from '../workflow/operator.ts';

export interface Trial {
  hosts: number;
  maxUnavailable: string;
  network: string;
  upgrade: boolean;
}

export interface Figures {
  hosts: number;
  retried: number;
  /** Seconds, from the survey to the end. */
  create: number;
  upgrade?: number;
  restore: number;
  rssMiB: number;
  events: number;
  historyKiB: number;
}

const { hosts: size, maxUnavailable, network, upgrade: upgrades }: Trial = JSON.parse(process.argv[2] ?? '');
const last = upgrades ? NEW : OLD;
const workers = Array.from({ length: size - 3 }, (_, index) => `n${index}`);
const hosts = ['cp1', 'cp2', 'cp3', ...workers];
const retried = Math.ceil(size / 50);
const failing = Array.from(
  { length: retried },
  (_, index) => `n${Math.floor(((index + 0.5) * workers.length) / retried)}`,
);

const world = new World();
for (const host of hosts) world.add(host, addressOf(host));
const office = await openOffice();
const operator = office.operator(world);
operator.pace = { pollMs: 10, backoffMs: 10 };

const fileAt = (version: string) => ({
  hosts,
  version,
  cluster: { network, rollout: { maxUnavailable: Number(maxUnavailable) || maxUnavailable, maxFailures: retried } },
  configuration: { networking: { podSubnet: '10.128.0.0/10' } },
});

/** The simulation forgets each call, so that it adds less to the memory that is measured. */
operator.line.after = () => void (operator.line.changes.length = 0);

function secondsSince(start: number): number {
  const seconds = (performance.now() - start) / 1000;
  console.error(`That took ${seconds.toFixed(1)} s. Peak memory: ${process.resourceUsage().maxRSS >> 10} MiB.`);
  return seconds;
}

function reporter(title: string) {
  const journal = new Journal(0);
  return (progress) => {
    const news = printed(journal.news(progress, Date.now()), false).split('\n');
    for (const text of news) if (text.includes(' so far: ')) console.error(`${size} hosts, ${title}: ${text}`);
  };
}

/** The failing hosts drop the connection at each restart of their kubelet, until they have parked. */
async function timed(version: string): Promise<number> {
  const { line } = operator;
  const onProgress = reporter(version);
  line.before = ({ host, call }) => {
    if (call === 'fenced.service' && failing.includes(host)) throw new Error('The connection was reset.');
  };
  // The simulated hosts are on several subnets, and still reach each other.
  const start = performance.now();
  const parked = await operator.apply(fileAt(version), { onProgress, ignorePreflightErrors: ['OneLink'] });
  const waiting = parked?.steps.filter(({ state }) => state === 'parked');
  assert.equal(parked?.state, 'parked', JSON.stringify(parked?.problems));
  assert.deepEqual(waiting?.map(({ name }) => name).sort(), failing.toSorted(), JSON.stringify(waiting));
  line.before = () => undefined;
  await operator.signal('retry');
  const ended = await operator.follow({ onProgress });
  const seconds = secondsSince(start);
  assert.equal(ended?.state, 'done', JSON.stringify(ended?.steps.filter(({ state }) => state !== 'done')));
  await verify(version);
  return seconds;
}

/** After the loss of the whole control plane, and of the workers that failed before. */
async function timedRestore(): Promise<number> {
  const [path, keyFile] = ['fleet.backup', 'backup.key'].map((name) => join(office.folder, name));
  await writeFile(keyFile, (await newBackupKey()).identity);
  await takeBackup(await operator.open(fileAt(last)), { path, key: { keyFile } });
  for (const host of ['cp1', 'cp2', 'cp3', ...failing]) world.machine(host).wipe();
  const start = performance.now();
  const options = { path, keyFile, ignorePreflightErrors: ['OneLink'], onProgress: reporter('restore') };
  const ended = await operator.restore(fileAt(last), options);
  const seconds = secondsSince(start);
  assert.equal(
    ended?.state,
    'done',
    JSON.stringify([ended?.problems, ended?.steps.filter(({ state }) => state !== 'done')]),
  );
  await verify(last);
  return seconds;
}

/** What an operator reads of the fleet while some hosts are off must fit two screens. */
async function showReports(): Promise<void> {
  for (const host of failing) world.machine(host).powerOff();
  const client = await operator.open(fileAt(last));
  const spell = (...words: string[]) => ['slipway', ...words].join(' ');
  const status = statusLines(await statusOf(client), spell, Date.now());
  for (const lines of [status, certificateLines(await checkCertificates(client), spell)]) {
    const text = printed(lines, false);
    console.error(text);
    assert.ok(text.split('\n').length <= 100 && text.length <= 12_000, 'That report is too long to read.');
  }
}

async function verify(version: string): Promise<void> {
  world.settle();
  const nodes = world.store?.list('Node') ?? [];
  assert.deepEqual(nodes.map(({ metadata }) => metadata.name).sort(), hosts.toSorted());
  for (const { metadata, spec, status } of nodes) {
    const found = [status.nodeInfo.kubeletVersion, spec.unschedulable ?? false];
    assert.deepEqual(found, [`v${version}`, false], metadata.name);
    if (network === 'builtin') assert.equal(status.conditions[0].status, 'True', metadata.name);
  }
  for (const { name, routes } of world.machines.values()) {
    assert.equal(routes.length, network === 'builtin' ? size - 1 : 0, name);
  }
  assert.deepEqual(world.violations, []);
}

async function largestHistory() {
  const service = office.connection.workflowService;
  const most = { events: 0, historyKiB: 0 };
  let nextPageToken: Uint8Array | undefined;
  do {
    const page = await service.listWorkflowExecutions({ namespace: 'default', nextPageToken });
    for (const { execution } of page.executions) {
      const { workflowExecutionInfo: info } = await service.describeWorkflowExecution({
        namespace: 'default',
        execution,
      });
      most.events = Math.max(most.events, Number(info?.historyLength));
      most.historyKiB = Math.max(most.historyKiB, Math.round(Number(info?.historySizeBytes) / 1024));
    }
    ({ nextPageToken } = page);
  } while (nextPageToken.length > 0);
  assert.ok(most.events > 0);
  return most;
}

try {
  const [create, upgrade] = [await timed(OLD), upgrades ? await timed(NEW) : undefined];
  assert.deepEqual(new Set(world.drains), new Set(upgrades ? hosts : []));
  const restore = await timedRestore();
  assert.equal(hasWork(await operator.plan(fileAt(last))), false);
  await showReports();
  const rssMiB = Math.round(process.resourceUsage().maxRSS / 1024);
  const figures: Figures = { hosts: size, retried, create, upgrade, restore, rssMiB, ...(await largestHistory()) };
  if (process.send) process.send(figures);
  else console.log(figures);
} finally {
  await office.close();
}
