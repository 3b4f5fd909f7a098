import type { PlanOptions } from './intent.ts';
import type { Move } from './move.ts';
import type { OperationKind } from './operation.ts';
import type { Phase } from './phases.ts';
import { Failure, type Problem } from './problem.ts';
import type { Claim, Member, Revision, Trial } from './records.ts';
import type { ChangeWindow, Node, Role, Rollout } from './spec.ts';

export interface Change {
  phase: Phase;
  /** A path, an object or a service. */
  what: string;
  reason: string;
  /** A unified diff, free of secrets. */
  diff?: string;
  /** The component that restarts for it. */
  restarts?: string;
  /** The node is drained for it. */
  drains?: boolean;
  /** What becomes of an addon's object that leaves Slipway's care. */
  removal?: 'deleted' | 'left';
}

export interface HostPlan {
  address: string;
  /** Absent while the host has never answered and the file gives no name. */
  name?: string;
  role: Role;
  pool?: string;
  /** excluded: outside `--limit`. unreachable: it will be tried again, and parks if it still does not answer. */
  action: 'none' | 'join' | 'change' | 'move' | 'unreachable' | 'hold' | 'excluded' | 'refused';
  /** Why it is held or unreachable, or what kind of join it is. */
  note?: string;
  changes: Change[];
  drain: boolean;
  /** The id of a wiped host's former etcd member, which confirming the plan allows to be dropped. */
  dropsMember?: string;
}

/** One pass over a group of hosts that are in service. */
export interface RolloutStage {
  title: string;
  /** Their names, in order. */
  hosts: string[];
  atOnce: number;
  /** How many may be parked while further ones still start. */
  maxFailures: number;
  /** It stops for `approve` after this many. 0 for an approval that is owed already. */
  approveAfter?: number;
  windows: ChangeWindow[];
  hooks: Rollout['hooks'];
}

/** What `apply` would do. It holds no secret. */
export interface Plan {
  format: 1;
  cluster: string;
  /** Changes whenever the file, the options or anything that the plan acts on changes. */
  digest: string;
  options: PlanOptions;
  /** The cluster does not run yet. */
  create: boolean;
  /** The version that the cluster runs, or is created with. */
  from: string;
  /** Consecutive upgrades. Each one's point of no return is its first change to the control plane. */
  upgrades: string[];
  /** Each new minor among them is tried first, for so many seconds or until it is approved. `begun` is the one that is on. */
  trial?: { lasts: number | 'approve'; begun?: Trial };
  hosts: HostPlan[];
  /** To API objects and to Slipway's own record. */
  changes: Change[];
  /** In order, and again for each upgrade. Absent where no host in service changes. */
  rollout?: RolloutStage[];
  /** Members of the cluster that the file no longer lists. They are left as they are. */
  unlisted: { address: string; name: string }[];
  /** The addresses of hosts that kubeadm joined. `apply` first records that they are this cluster's, and does no more. */
  adopts?: string[];
  /** An earlier operation did not end; applying finishes its checks even if nothing else differs. */
  unfinished?: { operation: string; actor: string; kind?: OperationKind };
  warnings: Problem[];
}

/** What the survey behind a plan established, so that a workflow need not look at every host again. */
export interface PlanBasis {
  /** Of the cluster record; the operation is refused as stale if it has moved on. */
  revision?: Revision;
  /** What the control plane runs, if it does. */
  version?: string;
  /** The highest epoch seen on any host. */
  epoch: number;
  /** The hosts that answered and belong, or are to belong, to the cluster. */
  hosts: { node: Node; member: Member }[];
  /** Addresses of control-plane hosts with a component down. They are repaired first. */
  unhealthy: string[];
  /** Absent without a record. */
  encrypted?: boolean;
  /** As `Site` has them. */
  hostRanges: string[];
  /** As in a Site. */
  firewalled?: string[];
  /** The claim that holds the cluster. */
  holder?: Claim;
  /** The members that are at a new address, which the record on the hosts may not know yet. */
  moves?: Move[];
}

export function hasWork(plan: Plan): boolean {
  return (
    plan.create ||
    plan.upgrades.length > 0 ||
    plan.changes.length > 0 ||
    plan.unfinished !== undefined ||
    plan.hosts.some(({ action }) => isWork(action))
  );
}

export const isWork = (action: HostPlan['action']) => !['none', 'hold', 'excluded'].includes(action);

/** The reason of a change that stands in for a comparison. */
export const UNCOMPARED = 'cannot be compared while no API server answers';

/** Whether some of the cluster could not be looked at. */
export function isPartial({ hosts, changes }: Plan): boolean {
  return hosts.some(({ action }) => action === 'unreachable') || changes.some(({ reason }) => reason === UNCOMPARED);
}

/** A refusal that has the plan for all that it does not concern. */
export class RefusedPlan extends Failure {
  readonly plan: Plan;

  constructor(plan: Plan, problems: Problem[]) {
    super('refused', ...problems);
    this.plan = plan;
  }
}

/** By title. An operation removes nothing else. */
export interface Removals {
  deleted: string[];
  left: string[];
}

export function removalsIn(changes: Change[]): Removals {
  const titles = (fate: Change['removal']) => changes.filter(({ removal }) => removal === fate).map(({ what }) => what);
  return { deleted: titles('deleted'), left: titles('left') };
}
