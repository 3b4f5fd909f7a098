// What a runbook works with: steps, the hosts that run them, and the cluster's record.
import type { Args, Name, Result } from '../../activities/runtime/contract.ts';
import type { Input, OperationParams } from '../../cluster/inputs.ts';
import type { Step } from '../../cluster/operation.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import type { ClusterRecord, Member } from '../../cluster/records.ts';
import { type Contact, contactOf, isControlPlane, recordedSite, type Site } from '../../cluster/site.ts';
import type { Node, Settings } from '../../cluster/spec.ts';
import { Abandoned, call, type PriorCall } from './call.ts';
import { Locks } from './locks.ts';
import { type OperationStatus, Skipped } from './status.ts';
import { ABANDONED_TRIES, failureOf, type Mode, runStep, type Subject } from './step.ts';

/** The hosts of a cluster that needs no batch, and of one batch. A batch's history then stays near 2,000 events. */
const BATCH_SIZE = 25;

/** One attempt of a step. */
export interface Run {
  attempt: number;
  /** One at a time on each host, so that an operation's own attempts never fence each other out. */
  on<K extends Name>(host: Contact, name: K, ...args: Args<K>): Promise<Result<K>>;
  /** On any control-plane host that can do it. For work on etcd and the API. */
  anywhere<K extends Name>(name: K, ...args: Args<K>): Promise<Result<K>>;
  /** With the first control-plane host for which the work does not fail for a passing reason. */
  withServer<T>(work: (server: Node) => Promise<T>): Promise<T>;
  /** Has the next call do this first, on the same host and within the same activity. */
  after<K extends Name>(name: K, ...args: Args<K>): Pick<Run, 'on' | 'anywhere'>;
}

type Activities = { [K in Name]: (...args: Args<K>) => Promise<Result<K>> };

function activitiesOver(call: <K extends Name>(name: K, args: Args<K>) => Promise<Result<K>>): Activities {
  return new Proxy({} as Activities, {
    get:
      (_, name: Name) =>
      (...args: Args<Name>) =>
        call(name, args),
  });
}

export class Operation<R extends OperationParams = OperationParams> {
  readonly input: Input<R>;
  readonly status: OperationStatus;
  readonly locks = new Locks();
  /** The hosts that have been identified, by address. */
  readonly hosts: Map<string, { node: Node; member: Member }>;
  /** The addresses of the hosts that the operator has skipped. */
  readonly skipped = new Set<string>();
  readonly isBatch: boolean;
  readonly batchSize: number;
  /** Its workers' host tasks go to batches. */
  readonly isLarge: boolean;
  epoch = 0;
  /** Absent only until a new cluster's first record is saved. */
  stored?: ClusterRecord;
  /** The control-plane host that last did work for the cluster. It is asked first next time. */
  #server?: string;
  readonly #controlPlane: Set<string>;
  #calls = 0;
  #confirmed = 0;

  constructor(input: Input<R>, status: OperationStatus, isBatch = false) {
    this.input = input;
    this.status = status;
    this.isBatch = isBatch;
    this.batchSize = input.batchSize ?? BATCH_SIZE;
    this.isLarge = !isBatch && input.cluster.hosts.length > this.batchSize;
    this.#controlPlane = new Set(input.cluster.hosts.filter(isControlPlane).map(({ address }) => address));
    this.hosts = new Map(input.basis.hosts.map((host) => [host.node.address, host]));
  }

  get record(): ClusterRecord {
    if (!this.stored) throw new Error('The cluster has no record.');
    return this.stored;
  }

  /** The file's settings, at the version that the cluster has got to. */
  site(settings: Settings = { ...this.input.cluster.settings, version: this.record.started }): Site {
    return recordedSite(this.input.cluster, this.stored, settings);
  }

  get nodes(): Node[] {
    return [...this.hosts.values()].map(({ node }) => node);
  }

  get joinedNodes(): Node[] {
    return [...this.hosts.values()].filter(({ member }) => member.joined).map(({ node }) => node);
  }

  step<T>(
    subject: Subject | undefined,
    phase: string,
    body: (run: Run) => Promise<T>,
    mode: Mode = 'safe',
  ): Promise<T> {
    const options = { subject, phase, mode, backoffMs: this.input.backoffMs };
    return runStep(this.status, options, async (step, index) => {
      const run = this.#runOf(step, index);
      if (mode !== 'cleanup') await this.#confirmClaim(run);
      return body(run);
    });
  }

  /** A step that is one activity on its host: `op.on(node, 'certs').certs(site, node)`. */
  on(host: Contact & Subject, phase: string, mode?: Mode): Activities {
    return activitiesOver((name, args) => this.step(host, phase, (run) => run.on(host, name, ...args), mode));
  }

  /** A step that is one activity on any control-plane host. */
  anywhere(subject: Subject | undefined, phase: string, mode?: Mode): Activities {
    return activitiesOver((name, args) => this.step(subject, phase, (run) => run.anywhere(name, ...args), mode));
  }

  /** A host's fence stops this operation only once a successor has changed that host, so after a resumption it asks. */
  async #confirmClaim(run: Run): Promise<void> {
    const { resumptions } = this.status;
    if (this.epoch === 0 || this.#confirmed === resumptions) return;
    await this.locks.holding('claim', async () => {
      if (this.#confirmed >= resumptions) return;
      await run.anywhere('assertClaim').catch((error: unknown) => {
        if (!(error instanceof Failure) || error.kind === 'held') throw error;
      });
      this.#confirmed = resumptions;
    });
  }

  /** Undoes something while the work unwinds. If it cannot, the operator is told what is `left`. */
  async cleanUp(
    subject: Subject | undefined,
    phase: string,
    left: string,
    body: (run: Run) => Promise<unknown>,
  ): Promise<void> {
    await this.step(subject, phase, body, 'cleanup').catch((error: unknown) => {
      this.status.progress.left.push(`${left} (${messageOf(error)})`);
    });
  }

  /** The work on one host. It ends early if the host is skipped, and anything worse stops the operation. */
  async forHost({ address }: Subject, work: () => Promise<unknown>): Promise<void> {
    if (this.skipped.has(address)) return;
    try {
      await work();
    } catch (error) {
      if (!(error instanceof Skipped)) throw this.#stop(error);
      this.skipped.add(address);
    }
  }

  /** Waits for all, even if one fails: each may have cleaning up to do. */
  async together(work: Promise<unknown>[]): Promise<void> {
    await Promise.all(work.map((each) => each.catch((error: unknown) => this.#stop(error))));
    if (this.#failure) throw this.#failure;
  }

  everywhere<H extends Subject>(hosts: H[], work: (host: H) => Promise<unknown>): Promise<void> {
    return this.together(hosts.map((host) => this.forHost(host, () => work(host))));
  }

  #failure?: Error;

  #stop(error: unknown): Error {
    this.#failure ??= error instanceof Error ? error : new Error(String(error));
    this.status.stop(this.#failure);
    return this.#failure;
  }

  /** Outside any step and the host's queue, for an activity that takes no fence and is safe to repeat. */
  async aside<K extends Name>(host: Contact, name: K, ...args: Args<K>): Promise<Result<K>> {
    for (let tries = 1; ; tries++) {
      try {
        return (await this.#call('aside', host, name, args)).value;
      } catch (error) {
        if (!(error instanceof Abandoned) || tries === ABANDONED_TRIES) throw failureOf(error) ?? error;
      }
    }
  }

  #call<K extends Name>(owner: number | 'aside', host: Contact, name: K, args: Args<K>, before?: PriorCall) {
    const first = { contact: contactOf(host), operation: this.input.id, epoch: this.epoch, before };
    return call(`${owner}.${++this.#calls}`, name, first, args, this.#controlPlane.has(host.address));
  }

  #runOf(step: Step, index: number, before?: PriorCall): Run {
    const note = (changed: string[]) => step.changed.push(...changed.filter((what) => !step.changed.includes(what)));
    const at = async <K extends Name>(host: Contact, name: K, args: Args<K>) => {
      try {
        const { value, changed } = await this.#call(index, host, name, args, before);
        note(changed);
        return value;
      } catch (error) {
        if (error instanceof Failure) note(error.changed);
        throw error;
      }
    };
    return {
      attempt: step.attempts,
      after: (name, ...args) => this.#runOf(step, index, { name, args }),
      on: (host, name, ...args) => this.locks.holding(host.address, () => at(host, name, args)),
      anywhere: (name, ...args) => this.#withServer((server) => at(server, name, args)),
      withServer: (work) => this.#withServer(work),
    };
  }

  async #withServer<T>(work: (server: Node) => Promise<T>): Promise<T> {
    let first: Failure | undefined;
    for (const server of this.#servers()) {
      try {
        const result = await work(server);
        this.#server = server.address;
        return result;
      } catch (error) {
        if (!(error instanceof Failure) || error.kind !== 'transient') throw error;
        first ??= error;
      }
    }
    const [reason, remedy] = ['No control-plane host has answered.', 'Bring one back, then apply again.'];
    throw first ?? new Failure('transient', { name: 'ControlPlane', reason, remedy });
  }

  #servers(): Node[] {
    const rank = ({ node, member }: { node: Node; member: Member }) =>
      [node.address === this.#server, member.joined, node.address === this.stored?.seed, true].indexOf(true);
    return [...this.hosts.values()]
      .filter(({ node }) => isControlPlane(node))
      .sort((a, b) => rank(a) - rank(b))
      .map(({ node }) => node);
  }
}
