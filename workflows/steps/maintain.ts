// One host's turn in a round of maintenance.
import { sleep } from '@temporalio/workflow';
import type { Script } from '../../cluster/intent.ts';
import { type MaintainParams, stageOf } from '../../cluster/maintenance.ts';
import { Failure } from '../../cluster/problem.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { HostSpec, Node, Rollout } from '../../cluster/spec.ts';
import { defineHostTask } from '../runtime/host-task.ts';
import type { Operation, Run } from '../runtime/operation.ts';
import { awaitDns, drain, hook, identify } from './change-host.ts';

/** Each try waits 10 s for a host worker, so these give it as long as an SSH host gets to come back. */
const HOST_WORKER_TRIES = 90;

interface Terms extends Pick<MaintainParams, 'script' | 'reboot'> {
  site: Site;
  rollout: Rollout;
  round: string;
  /** An earlier operation began the round, so a host that is silent may be rebooting. */
  resumed: boolean;
}

export const maintainHost = defineHostTask('maintain', takeTurn);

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
    await op.anywhere(node, 'node-ready', 'committed').awaitHeartbeat(site, node.name, boot);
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
