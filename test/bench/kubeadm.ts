// `npm run bench`: stock kubeadm and Slipway, in turn, on fresh lab hosts and to the same end state.
import assert from 'node:assert/strict';
import { cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { KUBELET_BINARY } from '../../cluster/paths.ts';
import { eventually } from '../harness/eventually.ts';
import { onEach } from '../harness/hosts.ts';
import { Kubeadm } from '../harness/kubeadm.ts';
import { Trial } from '../harness/trial.ts';
import type { LabHost } from '../lab/index.ts';
import { busySeconds, criticalPath, median, timed } from './figures.ts';
import { commandFigures, emptyPlan } from './commands.ts';

const [FROM, TO] = ['1.33.4', '1.34.3'];

interface Tool {
  /** Puts the kubelet on the hosts, as a machine image would. It is not timed. */
  install(hosts: LabHost[]): Promise<unknown>;
  create(): Promise<unknown>;
  upgrade(): Promise<unknown>;
  join(host: LabHost): Promise<unknown>;
}

const ROUND_TRIP_MS = 50;
/** Slipway again, with that round trip to every host. It creates and plans. */
const DISTANT = 'distant';

const TOOLS: Record<string, (trial: Trial) => Tool> = {
  kubeadm(trial) {
    const kubeadm = new Kubeadm(trial);
    return {
      install: (hosts) => kubeadm.install(hosts),
      create: () => kubeadm.create(),
      upgrade: () => kubeadm.upgrade(),
      join: (host) => kubeadm.join(host).then(() => kubeadm.route()),
    };
  },
  slipway(trial) {
    const apply = () => trial.writeFile().then(() => trial.operator.run('apply', '--yes'));
    return {
      install: (hosts) => onEach(hosts, (host) => host.sh(`install /lab/${trial.version}/kubelet ${KUBELET_BINARY}`)),
      create: apply,
      upgrade: apply,
      join: apply,
    };
  },
};

/** Every Node is Ready, schedulable and at the version, and every pod of kube-system is there and Ready. */
async function assertSettled(trial: Trial): Promise<void> {
  const api = new Kubeadm(trial);
  const isReady = ({ status }) => status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
  const nodes = (await api.get('/api/v1/nodes?resourceVersion=0')).items;
  const fit = (node) =>
    isReady(node) && !node.spec.unschedulable && node.status.nodeInfo.kubeletVersion.includes(trial.version);
  assert.equal(nodes.filter(fit).length, trial.hosts.length);
  const pods = (await api.get('/api/v1/namespaces/kube-system/pods?resourceVersion=0')).items;
  const current = ({ metadata, spec }) =>
    !metadata.name.startsWith('kube-') || spec.containers[0].image.endsWith(trial.version);
  assert.deepEqual(
    pods.filter((pod) => !isReady(pod) || !current(pod)).map(({ metadata }) => metadata.name),
    [],
  );
  assert.equal(pods.length, 4 * trial.controlPlane.length + trial.hosts.length + 2);
}

const { values } = parseArgs({
  options: {
    rounds: { type: 'string', default: '3' },
    tools: { type: 'string', default: [...Object.keys(TOOLS), DISTANT].join() },
    tasks: { type: 'string', default: 'create,upgrade,join,commands' },
  },
});
const samples: Record<string, Record<string, number[]>> = {};
const note = (task: string, name: string, seconds: number) => ((samples[task] ??= {})[name] ??= []).push(seconds);

async function round(name: string): Promise<void> {
  const trial = await Trial.start(`bench-${name}`, { version: FROM, controlPlane: 3, workers: 2 });
  const tool = (TOOLS[name] ?? TOOLS.slipway)(trial);
  const tasks = name === DISTANT ? [] : values.tasks.split(',');
  async function measure(task: string, work: () => Promise<unknown>) {
    const busy = busySeconds();
    const seconds = await timed(() =>
      work().then(() => eventually(() => assertSettled(trial), { seconds: 300, everyMs: 500 })),
    );
    note(task, name, seconds);
    note(`${task}, processor time`, name, busySeconds() - busy);
    console.log(`${name} ${task}: ${seconds.toFixed(1)} s`);
    if (name !== 'kubeadm') console.log(criticalPath(trial.operator.commands.at(-1)?.events ?? []));
  }
  let failed = true;
  try {
    await tool.install(trial.hosts);
    if (name === DISTANT) await trial.lab.delaySsh(ROUND_TRIP_MS);
    await measure('create', tool.create);
    if (name !== 'kubeadm') note('empty plan', name, await emptyPlan(trial));
    if (name === 'slipway' && tasks.includes('commands'))
      for (const [task, seconds] of await commandFigures(trial)) note(task, name, seconds);
    if (tasks.includes('upgrade')) {
      trial.version = TO;
      await measure('upgrade', tool.upgrade);
    }
    if (tasks.includes('join')) {
      const host = await trial.lab.addHost();
      await tool.install([host]);
      trial.workers.push(host);
      await measure('join', () => tool.join(host));
    }
    failed = false;
  } finally {
    await trial.finish(failed);
  }
}

for (let done = 0; done < Number(values.rounds); done++) for (const name of values.tools.split(',')) await round(name);

console.log(
  `\n${cpus().length} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GiB. Medians in seconds:`,
);
const cell = (all?: number[]) => all && `${median(all).toFixed(1)} (${all.map((each) => each.toFixed(1)).join(', ')})`;
console.table(
  Object.entries(samples).map(([task, { kubeadm, slipway, distant }]) => ({
    task,
    kubeadm: cell(kubeadm),
    slipway: cell(slipway),
    ratio: kubeadm && slipway && (median(slipway) / median(kubeadm)).toFixed(2),
    [`at ${ROUND_TRIP_MS} ms`]: cell(distant),
    'round trips waited for':
      distant && slipway && !task.includes(',')
        ? Math.round(((median(distant) - median(slipway)) * 1000) / ROUND_TRIP_MS)
        : undefined,
  })),
);
