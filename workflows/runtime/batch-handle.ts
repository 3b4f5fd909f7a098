// The operation's side of one batch: it passes the steering down, and takes the batch's steps in as its own.
import { CancellationScope, ChildWorkflowFailure, setHandler, startChild, workflowInfo } from '@temporalio/workflow';
import type { Steering } from '../../cluster/audit.ts';
import type { Input, OperationParams } from '../../cluster/inputs.ts';
import type { Progress } from '../../cluster/operation.ts';
import { Failure } from '../../cluster/problem.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { ChangeWindow, HostSpec } from '../../cluster/spec.ts';
import {
  type BatchCommand,
  type BatchInput,
  type BatchLimits,
  type BatchReport,
  ORDER,
  REPORT,
  whenSettled,
} from './batch-messages.ts';
import type { HostTask } from './host-task.ts';
import type { Operation } from './operation.ts';
import { type Batch, Cancelled } from './status.ts';
import type { Turn } from './turns.ts';

export interface BatchWork {
  hostTask: HostTask;
  width: number;
  windows: ChangeWindow[];
}

/** What a request says of each host, it says in `hosts`. A batch gets that of its own, and no restore's lists. */
function narrowed<R extends OperationParams>(
  params: R & { hosts?: (string | { address: string })[] },
  own: Set<string>,
): R {
  return {
    ...params,
    ...{ record: undefined, fresh: undefined, withFiles: undefined },
    hosts: params.hosts?.filter((each) => own.has(typeof each === 'string' ? each : each.address)),
  };
}

export class BatchHandle implements Turn, Batch {
  readonly hosts: HostSpec[];
  readonly #op: Operation;
  readonly #task: BatchWork;
  /** By the index of a step in the batch, its index in the operation. */
  readonly #indexes: number[] = [];
  readonly #commands: Steering[] = [];
  #allowance = () => 0;
  #sent: BatchLimits & { number: number } = { paused: false, stop: false, allowance: 0, number: 0 };
  #known?: BatchReport;
  #ended = false;

  constructor(op: Operation, hosts: HostSpec[], task: BatchWork) {
    [this.#op, this.hosts, this.#task] = [op, hosts, task];
  }

  get waiting(): Progress['waiting'] {
    return this.#known?.waiting;
  }

  isBusy(parked: Set<string>): boolean {
    return !this.#known || this.#known.queued || this.#known.active.some((address) => !parked.has(address));
  }

  isIdle(): boolean {
    return this.#known?.idle === true && this.#known.heard === this.#sent.number && !this.#hasOrders();
  }

  obey(command: Steering): void {
    if (!('hosts' in command)) return;
    const named = this.hosts.some(({ address }) => command.hosts.includes(address));
    if (named || command.hosts.length === 0) this.#commands.push({ command: command.command, hosts: command.hosts });
  }

  /** A report from before the latest order would show a host as parked that has been retried since. */
  hear(report: BatchReport): void {
    const current = report.heard === this.#sent.number && this.#commands.length === 0;
    if (current && report.number > (this.#known?.number ?? 0)) this.#takeIn(report);
  }

  async take(allowance: () => number): Promise<void> {
    const { status, input } = this.#op;
    const id = `${workflowInfo().workflowId}/${input.id}/${++status.batchCount}`;
    this.#allowance = allowance;
    this.#sent = { ...this.#terms(), number: 0 };
    status.batches.set(id, this);
    setHandler(REPORT, (report) => report && status.batches.get(report.from)?.hear(report));
    // The batch is stopped by an order, so that it cleans up and tells what it has done.
    CancellationScope.current().cancelRequested.catch(() => status.stop(new Cancelled()));
    try {
      const last = await CancellationScope.nonCancellable(() => this.#run(id));
      this.#takeIn(last);
      if (last.failure) throw new Failure(last.failure, ...last.problems);
      if (last.state === 'cancelled') throw status.stopping ?? new Cancelled();
    } catch (error) {
      if (!(error instanceof ChildWorkflowFailure)) throw error;
      for (const index of this.#indexes) status.cutOff(index);
      const remedy = 'Run the command again: it looks at the hosts afresh and goes on.';
      throw new Failure('outdated', { name: 'Workflow', reason: `The child workflow ${id} was cut off.`, remedy });
    } finally {
      this.#ended = true;
      status.batches.delete(id);
    }
  }

  async #run(workflowId: string): Promise<BatchReport> {
    const child = await startChild<(input: object) => Promise<BatchReport>>('batch', {
      workflowId,
      args: [this.#input()],
      parentClosePolicy: 'TERMINATE',
      // After a retry, all the parked batches replay at once.
      workflowTaskTimeout: workflowInfo().taskTimeoutMs,
    });
    // Sending fails only when the batch has ended, which its result tells.
    this.#pass((order) => child.signal(ORDER, order)).catch(() => undefined);
    return child.result();
  }

  async #pass(send: (order: BatchCommand) => Promise<void>): Promise<void> {
    for (;;) {
      await whenSettled(() => this.#ended || this.#hasOrders() || undefined);
      if (this.#ended) return;
      this.#sent = { ...this.#terms(), number: this.#sent.number + 1 };
      await send({ ...this.#sent, commands: this.#commands.splice(0) });
    }
  }

  #terms(): BatchLimits {
    const { paused, stopping } = this.#op.status;
    const allowance = this.#known?.queued === false ? this.#sent.allowance : this.#allowance();
    return { paused, stop: stopping !== undefined, allowance };
  }

  /** It is asked of every open batch whenever anything happens. */
  #hasOrders(): boolean {
    const [sent, { paused, stop, allowance }] = [this.#sent, this.#terms()];
    return this.#commands.length > 0 || sent.paused !== paused || sent.stop !== stop || sent.allowance !== allowance;
  }

  /** Its size does not grow with the fleet. A host that shares a name with one of the batch comes along, to be refused. */
  #input(): Input<OperationParams> & { batch: BatchInput<unknown> } {
    const { input, epoch, stored, hosts: known, nodes } = this.#op;
    const { hostTask, width, windows } = this.#task;
    const own = new Set(this.hosts.map(({ address }) => address));
    const names = new Set(nodes.filter(({ address }) => own.has(address)).map(({ name }) => name));
    const matters = (host: Pick<HostSpec, 'address' | 'role' | 'name'>) =>
      isControlPlane(host) || own.has(host.address) || names.has(host.name ?? '');
    const { cluster, basis, audit } = input;
    return {
      ...narrowed(input, own),
      cluster: { ...cluster, hosts: cluster.hosts.filter(matters), addons: undefined },
      basis: { ...basis, hosts: [...known.values()].filter(({ node }) => matters(node)) },
      audit: { ...audit, plan: undefined, summary: [] },
      batch: {
        ...this.#sent,
        ...{ parent: workflowInfo().runId, epoch, hostTask: hostTask.name, width, windows },
        record: stored && { ...stored, members: stored.members.filter(matters) },
        items: this.hosts.map((host) => ({ host, args: hostTask.argsOf(host) })),
      },
    };
  }

  #takeIn(report: BatchReport): void {
    const { status, hosts, skipped } = this.#op;
    const before = this.#known;
    const added = (key: 'events' | 'done' | 'left' | 'warnings') => before?.[key].length ?? 0;
    this.#known = report;
    for (const [own, step] of report.steps.entries()) this.#indexes[own] = status.mirror(step, this.#indexes[own]);
    for (const each of report.events.slice(added('events'))) {
      status.events.push('step' in each ? { ...each, step: this.#indexes[each.step] ?? 0 } : each);
    }
    // One entry in the trail for a batch that has come to rest, not one for each host that parks.
    if (report.idle && report.active.length > 0) status.turns++;
    status.progress.left.push(...report.left.slice(added('left')));
    status.progress.warnings.push(...report.warnings.slice(added('warnings')));
    for (const host of report.hosts) hosts.set(host.node.address, host);
    for (const address of report.skipped) skipped.add(address);
    const done = report.done.slice(added('done'));
    for (const host of this.hosts) if (done.includes(host.address)) this.#task.hostTask.done(host);
  }
}
