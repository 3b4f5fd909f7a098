// `slipway maintain`: each host in turn is taken out of service, gets its script and its reboot, and is given back.
import { sleep } from '@temporalio/workflow';
import type { Input } from '../cluster/inputs.ts';
import type { Script } from '../cluster/intent.ts';
import { type MaintainParams, stageOf } from '../cluster/maintenance.ts';
import type { Progress } from '../cluster/operation.ts';
import { Failure } from '../cluster/problem.ts';
import { isMajority, recordHoldersOf } from '../cluster/records.ts';
import { isControlPlane, type Site } from '../cluster/site.ts';
import type { HostSpec, Node, Rollout } from '../cluster/spec.ts';
import { claimCluster } from './runtime/claim.ts';
import { defineHostTask } from './runtime/host-task.ts';
import { operate } from './runtime/operate.ts';
import type { Operation, Run } from './runtime/operation.ts';
import { Cancelled } from './runtime/status.ts';
import { awaitDns, drain, hook, identify } from './steps/change-host.ts';
import { controlPlaneGroup, rolling, workerGroups } from './steps/rolling.ts';

type Maintaining = Operation<MaintainParams>;

/** Each try waits 10 s for a host worker, so these give it as long as an SSH host gets to come back. */
const HOST_WORKER_TRIES = 90;

const roundOf = ({ input }: Maintaining) => input.round ?? input.id;

export function maintain(input: Input<MaintainParams>): Promise<Progress> {
  return operate('maintain', input, async (op) => {
    await claimCluster(op);
    // What the cluster runs, so that maintenance applies none of the file's pending changes.
    const site = op.site(op.record.applied);
    const specs = new Map(input.cluster.hosts.map((host) => [host.address, host]));
    const hosts = input.hosts.flatMap((address) => specs.get(address) ?? []);
    const controlPlane = controlPlaneGroup(op, hosts.filter(isControlPlane), input.cluster.rollout.canary);
    const { script, reboot } = input;
    const terms = { site, script, reboot, round: roundOf(op), resumed: input.round !== undefined };
    await op.step(undefined, 'round/begin', (run) => saveRound(op, run, false), 'committed');
    try {
      for (const group of [controlPlane, ...workerGroups(op, hosts)]) {
        await rolling(
          op,
          group,
          turn(() => ({ ...terms, rollout: group.rollout })),
        );
      }
    } catch (error) {
      const left = 'The same command would carry this round on. Give it --afresh to begin a new one.';
      if (error instanceof Cancelled) await op.cleanUp(undefined, 'round/end', left, (run) => saveRound(op, run, true));
      throw error;
    }
    await op.step(undefined, 'round/end', (run) => saveRound(op, run, true), 'committed');
  });
}

interface Terms extends Pick<MaintainParams, 'script' | 'reboot'> {
  site: Site;
  rollout: Rollout;
  round: string;
  /** An earlier operation began the round, so a host that is silent may be rebooting. */
  resumed: boolean;
}

const turn = defineHostTask('maintain', takeTurn);

async function takeTurn(op: Operation, spec: HostSpec, terms: Terms): Promise<void> {
  const { site, rollout, script, reboot, round, resumed } = terms;
  if (resumed && !op.hosts.has(spec.address)) {
    await op.step(spec, 'boot', (run) => despiteReboot(op, () => run.on(spec, 'awaitLogin')));
  }
  const node = await identify(op, spec);
  const stage = await op.step(node, 'gate', async (run) => {
    const found = stageOf((await run.on(node, 'readMaintenance')).turn, round);
    if (found === 'due' && isControlPlane(node)) await run.on(node, 'mayMaintain', site, node);
    return found;
  });
  if (stage === 'done') return;
  if (stage === 'due') await hook(op, site, node, rollout, 'before');
  const readyDns = stage === 'rebooting' ? 0 : await drain(op, site, node, rollout, 'remove');
  try {
    if (script && stage !== 'rebooting') await runScript(op, terms, node, script);
    const rebooted = (run: Run) => despiteReboot(op, () => run.on(node, 'rebootHost', site, node, round));
    const boot = reboot ? await op.step(node, 'reboot', rebooted, 'committed') : null;
    await op.step(
      node,
      'health',
      (run) => despiteReboot(op, () => run.on(node, 'awaitHealthy', site, node)),
      'committed',
    );
    await op.step(node, 'node-ready', (run) => run.anywhere('awaitHeartbeat', site, node.name, boot), 'committed');
    await hook(op, site, node, rollout, 'after');
  } catch (error) {
    op.status.progress.left.push(
      `The maintenance of ${node.name} did not finish. If Slipway cordoned it, it stays so until \`slipway maintain --limit ${node.name}\` finishes, or you uncordon it.`,
    );
    throw error;
  }
  const giveBack = (run: Run) => run.anywhere('uncordon', site, node.name).then(() => run.on(node, 'endTurn', round));
  await op.step(node, 'uncordon', giveBack, 'committed');
  await awaitDns(op, site, node, readyDns);
}

/** A run that failed parks the step, so the script runs again only when the operator has said `retry`. */
function runScript(op: Operation, { site, round }: Terms, node: Node, script: Script): Promise<void> {
  let failed: number | undefined;
  // A run that failed before a hand-over has been answered too, or this step would not be tried.
  const answered = op.input.handOver?.parked.some(({ host, phase }) => host === node.address && phase === 'script');
  const attempt = async (run: Run) => {
    if (answered) failed ??= (await run.on(node, 'readMaintenance')).turn?.run;
    const job = { round, script, failed };
    const outcome = await despiteReboot(op, () => run.on(node, 'runScript', site, node, job));
    if (!outcome.problem) return;
    failed = outcome.run;
    throw new Failure('refused', { ...outcome.problem, host: node.address });
  };
  return op.step(node, 'script', attempt, 'committed');
}

/** A host worker goes down with its host, so the wait for it cannot be inside an activity. */
async function despiteReboot<T>(op: Operation, call: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await call();
    } catch (error) {
      const gone = error instanceof Failure && /^HostWorker(Missing|Silent)?$/.test(error.problems[0]?.name ?? '');
      if (!gone) throw error;
      if (tries === HOST_WORKER_TRIES) throw new Failure('not-ready', ...error.problems);
      await sleep(op.input.backoffMs);
    }
  }
}

async function saveRound(op: Maintaining, run: Run, ended: boolean): Promise<void> {
  const { id: operation, task, cluster } = op.input;
  const round = { format: 1, id: roundOf(op), task, operation, epoch: op.epoch, ended } as const;
  const hosts = op.nodes.filter(isControlPlane);
  const results = await Promise.allSettled(hosts.map((host) => run.on(host, 'saveRound', round)));
  const errors = results.flatMap((result): unknown[] => (result.status === 'rejected' ? [result.reason] : []));
  for (const error of errors) if (error instanceof Failure && error.kind === 'held') throw error;
  const saved = hosts.filter((_, index) => results[index]?.status === 'fulfilled').map(({ address }) => address);
  const listed = cluster.hosts.filter(isControlPlane).map(({ address }) => address);
  if (isMajority(saved, recordHoldersOf(op.record, listed))) return;
  // Such as an attempt that was lost to a killed command, which is no failure of a host.
  for (const error of errors) if (!(error instanceof Failure)) throw error;
  throw new Failure('transient', ...errors.flatMap((error) => (error instanceof Failure ? error.problems : [])), {
    name: 'Majority',
    reason: 'The round could not be recorded on a majority of the control-plane hosts.',
    remedy: 'Bring them back, check that their disks have room, and retry.',
  });
}
