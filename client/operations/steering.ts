// Whether a command fits an open operation, and the refusals when it does not.
import type { Steering } from '../../cluster/audit.ts';
import { canonicalIp, isIp } from '../../cluster/net.ts';
import { type Command, isNamed, type Progress, type Step } from '../../cluster/operation.ts';
import { Failure, type Problem } from '../../cluster/problem.ts';

const STATUS = 'See what it is doing with `slipway status`.';

/** `attended` is whether a command is running the operation. */
export function steeringProblems(command: Command, progress: Progress, attended: boolean): Problem[] {
  const interrupted = progress.state === 'running' && !attended;
  const remedy = interrupted ? 'It was interrupted: run the command that started it again.' : STATUS;
  const misfit = (what: string) => ({ name: 'Steering', reason: `Operation ${progress.id} ${what}.`, remedy });

  switch (command.command) {
    case 'retry':
    case 'skip': {
      const parked = progress.steps.filter((step) => step.state === 'parked');
      if (command.hosts.length > 0) {
        const named = command.command === 'skip' ? parked.filter(({ host }) => host !== undefined) : parked;
        const others = command.hosts.filter((host) => !named.some((step) => isNamed(step, [host])));
        return others.map((host) => ({ ...misfit(`has nothing parked on ${host}`), host }));
      }
      return parked.length > 0 || (interrupted && command.command === 'retry') ? [] : [misfit('has nothing parked')];
    }
    case 'approve':
      return progress.waiting?.for === 'approval' ? [] : [misfit('is not waiting for approval')];
    case 'resume':
      return progress.waiting?.for === 'resume' || interrupted ? [] : [misfit('is not paused')];
    case 'pause':
    case 'cancel':
      return [];
  }
}

/** With addresses in place of node names. */
export function addressed(command: Steering, steps: Step[]): Steering {
  if (!('hosts' in command)) return command;
  const hosts = command.hosts.map((word) => {
    const text = word.trim().toLowerCase();
    return isIp(text) ? canonicalIp(text) : (steps.find(({ name }) => name === text)?.host ?? text);
  });
  return { ...command, hosts };
}

export function nothingOpen(cluster: string): Failure {
  return new Failure('refused', {
    name: 'NoOperation',
    reason: `Cluster ${cluster} has no open operation.`,
    remedy: 'Start one with `slipway apply`.',
  });
}

export function unattended(cluster: string, keyId: string): Failure {
  return new Failure('transient', {
    name: 'NoWorker',
    reason: `Nothing has been running the open operation on cluster ${cluster} for two minutes.`,
    remedy:
      `If it is detached, it goes on by itself once a \`slipway worker\` has its version and key ${keyId}. ` +
      'Or run `slipway apply`, which replaces it and looks at the hosts afresh.',
  });
}

export function notOurs(cluster: string): Failure {
  return new Failure('refused', {
    name: 'OtherExecutor',
    reason: `The open operation on cluster ${cluster} was started with another home folder, key or version of Slipway.`,
    remedy:
      'Steer it from where it was started, or run `slipway apply`, which replaces it and looks at the hosts afresh.',
  });
}

export function heldBy(cluster: string, { id, kind, actor }: Progress): Failure {
  return new Failure('held', {
    name: 'Held',
    reason: `${actor} is running operation ${id} (${kind}) on cluster ${cluster}.`,
    remedy: 'Wait for it (`slipway status`), have it stopped (`slipway cancel`), or replace it with --take-over.',
  });
}

export function heldUnreadably(cluster: string, actor: string): Failure {
  return new Failure('held', {
    name: 'Held',
    reason: `${actor} has an operation open on cluster ${cluster}, sealed with another key or by a newer Slipway.`,
    remedy: 'Have it finished or cancelled there. If that operator is gone, replace it with --take-over.',
  });
}

/** A trial is in the cluster's record, so nothing is lost with the operation that waits for its end. */
export const losesItsWait = ({ state, waiting }: Progress) => state === 'waiting' && !waiting?.trial;

export function heldWaiting(cluster: string, { id, kind, actor, waiting }: Progress): Failure {
  return new Failure('held', {
    name: 'Held',
    reason:
      `Operation ${id} (${kind}) of ${actor} is waiting on cluster ${cluster}, and this command would end it. ${waiting?.reason ?? ''}`.trim(),
    remedy: 'Let it go on (`slipway status` says how), end it (`slipway cancel`), or replace it with --take-over.',
  });
}

export function stuck(fault: string): Failure {
  return new Failure('transient', {
    name: 'Workflow',
    reason: "The operation's code cannot go on. It is still open, and nothing was changed.",
    remedy:
      'Start a worker of the release that began it. Or run `slipway apply`, which replaces it and looks at the hosts afresh.',
    evidence: [fault],
  });
}
