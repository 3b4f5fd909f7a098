// Writes an operation to the audit trail: at its start and end, and in between beside the work, never in its way.
import { CancellationScope, condition, sleep, workflowInfo } from '@temporalio/workflow';
import { firstWithin, type Report, type TrailCopy, writeEntry, type Written } from '../../audit/write.ts';
import { isOpen, type OperationState, type Step } from '../../cluster/operation.ts';
import { withoutOutput } from '../../cluster/problem.ts';
import { runningVersion } from '../../cluster/records.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import type { Operation } from './operation.ts';

/** Work that goes well is written this often, which bounds what is lost with Temporal's database. */
const CHECKPOINT_MS = 60_000;
const REPORT_SIZE = 400 * 1024;
const TRIES = 3;

const markOf = ({ state, attempts, changed }: Step) => `${state} ${attempts} ${changed.length}`;

export class AuditRecorder {
  readonly #op: Operation;
  /** What is on no host yet: the request, the steps whose mark has changed, and the events from this index on. */
  #asked?: Report['asked'];
  readonly #marks: string[] = [];
  #happenings = 0;
  #entries = 0;
  /** As of the last try, whether or not a host took it. */
  #tried = { state: 'running', turns: 0, at: Date.now() };
  /** The hosts that missed an entry. They are not waited for again before the last. */
  readonly #silent = new Set<string>();
  #writing = false;
  #ending = false;
  #loop?: Promise<void>;

  constructor(op: Operation) {
    this.#op = op;
    this.#asked = { ...op.input.audit, startedAt: op.status.progress.startedAt };
  }

  /** The request is on the hosts before anything changes there, and a new host has the whole history by then. */
  async start(): Promise<void> {
    this.#op.status.recording = () => this.#ending || this.#writing || this.#isDue();
    await CancellationScope.nonCancellable(() => this.#write('running'));
    this.#loop = CancellationScope.nonCancellable(async () => {
      for (;;) {
        await condition(() => this.#ending || this.#isDue());
        if (this.#ending) return;
        this.#writing = true;
        await this.#write(this.#op.status.standing());
        this.#writing = false;
      }
    });
  }

  /** A trail that cannot be written never stops a repair; the operator is warned. */
  async end(state: OperationState): Promise<void> {
    this.#ending = true;
    await this.#loop;
    this.#silent.clear();
    const { on, problems } = await CancellationScope.nonCancellable(() => this.#write(state));
    if (on.length > 0) return;
    this.#op.status.progress.warnings.push({
      name: 'Trail',
      reason: 'No control-plane host took the end of this operation, so the audit trail lacks it.',
      remedy: 'Keep this output.',
      evidence: problems.map(({ reason }) => reason),
    });
  }

  #isDue(): boolean {
    const { status } = this.#op;
    const state = status.standing();
    if (status.turns > this.#tried.turns || state !== this.#tried.state) return true;
    const news = status.progress.steps.length > this.#marks.length || status.events.length > this.#happenings;
    return state === 'running' && news && Date.now() - this.#tried.at >= CHECKPOINT_MS;
  }

  /** As many entries as it takes. Only the last has the state. */
  async #write(state: OperationState): Promise<Written> {
    const { status, stored } = this.#op;
    this.#tried = { state, turns: status.turns, at: Date.now() };
    const steps = status.progress.steps.flatMap((step, index) => {
      if (markOf(step) === this.#marks[index]) return [];
      const { problems, batched, ...rest } = step;
      return [{ ...rest, changed: [...step.changed], index }];
    });
    const happenings = status.events.map((each, index) => ({ ...each, index })).slice(this.#happenings);
    const gone = status.progress.kind === 'reset' && state === 'done';
    const known = stored ? runningVersion(stored) : this.#op.input.basis.version;
    const { problems, warnings, left } = status.progress;
    const ending = isOpen(state) ? undefined : { problems, warnings, left: [...left, ...status.leftBy(state)] };
    for (;;) {
      const some = {
        steps: steps.splice(0, firstWithin(steps, REPORT_SIZE).length),
        happenings: happenings.splice(0, firstWithin(happenings, REPORT_SIZE).length),
      };
      const last = steps.length + happenings.length === 0;
      const close = last ? { state, ending } : { state: 'running' as const };
      const written = await this.#send(
        withoutOutput({ asked: this.#asked, version: gone ? undefined : known, ...some, ...close }),
      );
      if (written.on.length === 0) return written;
      this.#asked = undefined;
      for (const step of some.steps) this.#marks[step.index] = markOf({ ...step, problems: [] });
      this.#happenings += some.happenings.length;
      if (last) return written;
    }
  }

  async #send(report: Report): Promise<Written> {
    const { input, nodes } = this.#op;
    const entry = {
      id: input.id,
      number: ++this.#entries,
      at: Date.now(),
      report: { ...report, run: workflowInfo().runId },
    };
    for (let attempt = 1; ; attempt++) {
      const hosts = nodes.filter((node) => isControlPlane(node) && (attempt > 1 || !this.#silent.has(node.address)));
      const written = await writeEntry(
        hosts.map((host) => this.#keeperAt(host)),
        entry,
      );
      for (const { address } of hosts) if (!written.on.includes(address)) this.#silent.add(address);
      if (written.on.length > 0 || attempt === TRIES) return written;
      await sleep(input.backoffMs);
    }
  }

  #keeperAt(host: Node): TrailCopy {
    const op = this.#op;
    const { name } = op.input.cluster;
    return {
      address: host.address,
      tip: () => op.aside(host, 'trailTip', name),
      beyond: (tip, from) => op.aside(host, 'trailBeyond', name, tip, from),
      take: (packed) => op.aside(host, 'takeTrail', name, packed),
      append: (entry) => op.aside(host, 'appendTrail', name, entry),
    };
  }
}
