import type { ApplyParams } from '../../cluster/inputs.ts';
import type { Phase } from '../../cluster/phases.ts';
import type { HostSpec } from '../../cluster/spec.ts';
import { isTried } from '../../cluster/trial.ts';
import { listOf } from '../../cluster/words.ts';
import type { Operation } from '../runtime/operation.ts';

export type Applying = Operation<ApplyParams>;

/** Which hosts an `apply` has work for, and how far it has got with them. */
export class Work {
  readonly newcomers: HostSpec[];
  readonly movers: HostSpec[];
  /** Hosts that have joined and may need a change. Those that did not answer the plan come last. */
  readonly members: HostSpec[];
  /** The addresses of the hosts whose work is done. */
  readonly done = new Set<string>();
  /** Those of the newcomers, outside batches, that have a Node and a pod range, in the order in which they got them. */
  readonly registered = new Set<string>();
  /** Those of the hosts that have a route to every newcomer. */
  readonly routed = new Set<string>();
  /** At the old minor, rather than wait for a trial to end. */
  readonly workersJoinFirst: boolean;
  readonly #op: Applying;
  readonly #plans: Map<string, ApplyParams['hosts'][number]>;

  constructor(op: Applying) {
    this.#op = op;
    this.#plans = new Map(op.input.hosts.map((plan) => [plan.address, plan]));
    const joined = new Set(op.record.members.filter((member) => member.joined).map(({ address }) => address));
    const planned = (...actions: string[]) =>
      op.input.cluster.hosts.filter((host) => actions.includes(this.planOf(host)?.action ?? ''));
    const silent = planned('unreachable');
    this.newcomers = [...planned('join'), ...silent.filter(({ address }) => !joined.has(address))];
    this.workersJoinFirst = isTried(op.input.cluster.rollout.trial, op.record.started, op.input.upgrades[0]);
    this.movers = planned('move');
    this.members = [...planned('change', 'move', 'none'), ...silent.filter(({ address }) => joined.has(address))];
    op.status.leaves = () => this.#leaves();
  }

  planOf({ address }: Pick<HostSpec, 'address'>) {
    return this.#plans.get(address);
  }

  allows(phase: Phase): boolean {
    return !this.#op.input.skip.includes(phase);
  }

  /** The plan compares a host with the last version only, and cannot speak for a host that it did not see at work. */
  needs(host: HostSpec, ...phases: Phase[]): boolean {
    const plan = this.planOf(host);
    const unforeseen = this.#op.input.upgrades.length > 1 || plan?.action === 'unreachable' || plan?.action === 'join';
    return phases.some((phase) => this.allows(phase) && (unforeseen || plan?.phases.includes(phase)));
  }

  /** Whether the work, once done, leaves no host and no phase behind. */
  isComplete(): boolean {
    const { input, skipped } = this.#op;
    return input.whole && skipped.size === 0 && input.hosts.every(({ action }) => action !== 'excluded');
  }

  #leaves(): string[] {
    const { record, hosts, skipped } = this.#op;
    const due = [...this.newcomers, ...this.members].filter((host) => this.planOf(host)?.action !== 'none');
    const groups: [string, (address: string) => boolean][] = [
      ['Finished', (address) => this.done.has(address)],
      ['Skipped', (address) => skipped.has(address)],
      ['Not finished', (address) => !this.done.has(address) && !skipped.has(address)],
    ];
    const lines = groups.flatMap(([title, isIn]) => {
      const names = due
        .filter(({ address }) => isIn(address))
        .map(({ address }) => hosts.get(address)?.node.name ?? address);
      return names.length > 0 ? [`${title}: ${listOf(names)}.`] : [];
    });
    if (record.trial)
      return [`Until the upgrade commits, \`slipway rollback\` brings ${record.started} back and loses no write.`];
    if (!record.upgrade) return lines;
    const { from, to, snapshot } = record.upgrade;
    return [
      `The control plane is part of the way from ${from} to ${to}, past the point of no return.`,
      `The etcd snapshot from before is ${snapshot.path} on ${snapshot.host}.`,
      ...lines,
    ];
  }
}
