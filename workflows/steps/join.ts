// Joining hosts. Creating a cluster is joining all of them, where the first, the seed, also founds it.
import { phasesIn } from '../../cluster/phases.ts';
import { withMember } from '../../cluster/records.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { HostSpec, Node } from '../../cluster/spec.ts';
import { isBatched } from '../runtime/batching.ts';
import { saveRecord } from '../runtime/claim.ts';
import { Skipped } from '../runtime/status.ts';
import { endpoint } from './endpoint.ts';
import { isEtcdFull } from './etcd-space.ts';
import { checkExternalEtcd, dropLearner, joinEtcd, startControlPlane } from './join-control-plane.ts';
import { arrive, credentials, enlist, markJoined, startKubelet } from './join-steps.ts';
import { joinWorkers } from './join-worker.ts';
import { applyObjects, kubeletCertificate, preflight, sealedCas } from './shared.ts';
import type { Applying, Work } from './work.ts';

export class Joining {
  /** An API server is up. */
  #serving: boolean;
  /** The first member is at its second start, so the next host's kubelet may start beside it. */
  #founding = false;
  /** The addresses of the hosts whose preparation is behind them. */
  readonly #prepared = new Set<string>();
  /** The address of an earlier operation's etcd learner. etcd admits no other until it votes, so it goes first. */
  #learner?: string;
  readonly #op: Applying;
  readonly #work: Work;

  constructor(op: Applying, work: Work) {
    this.#op = op;
    this.#work = work;
    this.#serving = op.record.stage === 'running';
    this.#learner = work.newcomers.find((host) => work.planOf(host)?.learner)?.address;
  }

  /** Returns once the cluster runs. */
  async controlPlane(): Promise<void> {
    const op = this.#op;
    const servers = this.#work.newcomers.filter(isControlPlane);
    await op.together([op.everywhere(servers, (host) => this.#join(host)), this.#bootstrap()]);
  }

  /** A new worker must not be newer than the control plane, and needs to write. Only for that does it await the `change`. */
  async workers(change: Promise<void>): Promise<void> {
    const [op, work] = [this.#op, this.#work];
    if (work.workersJoinFirst) return;
    if (op.input.upgrades.length > 0 || isEtcdFull(op) || work.movers.length > 0) await change;
    await this.workersNow();
  }

  async workersNow(): Promise<void> {
    const [op, work] = [this.#op, this.#work];
    const workers = work.newcomers.filter((host) => !isControlPlane(host));
    const [batched, single] = [
      workers.filter((host) => isBatched(op, host)),
      workers.filter((host) => !isBatched(op, host)),
    ];
    await op.together([
      op.everywhere(single, (host) => this.#join(host)),
      op.status.until(() => op.record.stage === 'running').then(() => joinWorkers(op, work, batched)),
    ]);
  }

  /** A new cluster's API objects, as soon as there is an API. */
  async #bootstrap(): Promise<void> {
    const op = this.#op;
    if (op.record.stage === 'running') return;
    await op.status.until(() => this.#serving || op.skipped.has(op.record.seed));
    if (!this.#serving) throw new Skipped();
    const phases = phasesIn('config', 'addon').filter((phase) => this.#work.allows(phase));
    await applyObjects(op, op.site(), phases);
    await saveRecord(op, () => ({ stage: 'running', applied: op.site().settings }));
  }

  async #join(spec: HostSpec): Promise<void> {
    const op = this.#op;
    const node = await this.#start(spec).catch(async (error: unknown) => {
      if (isControlPlane(spec) && op.record.stage !== 'new') await dropLearner(op, op.site(), spec, error);
      throw error;
    });

    const site = op.site();
    await arrive(op, site, node, this.#work.allows('mark-control-plane'), {
      registered: () => this.#work.registered.add(node.address),
    });
    await op.status.until(() => op.record.stage === 'running');
    await markJoined(op, site, node);
    this.#work.done.add(node.address);
  }

  /** Up to a host whose kubelet and components run. */
  async #start(spec: HostSpec): Promise<Node> {
    const op = this.#op;
    const node = await preflight(op, spec, op.input.ignorePreflightErrors);
    if (isControlPlane(node)) await checkExternalEtcd(op, node);
    // One that was silent at first is recorded before it is changed, so that `remove` can always undo the join.
    const member = op.hosts.get(node.address)?.member;
    if (member && !op.record.members.some(({ address }) => address === node.address)) {
      await saveRecord(op, ({ members }) => ({ members: withMember(members, member) }));
    }
    await enlist(op, op.site(), node, this.#work.allows('prepare'));
    this.#prepared.add(node.address);
    if (isControlPlane(node) && this.#work.allows('endpoint')) await endpoint(op, op.site(), node);
    await (isControlPlane(node) ? this.#startControlPlane(node) : this.#startWorker(node));
    return node;
  }

  async #startWorker(node: Node): Promise<void> {
    const op = this.#op;
    await op.status.until(() => op.record.ca !== undefined);
    await this.#reachOpenedHosts(node);
    await kubeletCertificate(op, op.site(), node);
    // A kubelet that starts before the API answers backs off for long.
    await op.status.until(() => this.#serving);
    await startKubelet(op, op.site(), node);
  }

  async #startControlPlane(node: Node): Promise<void> {
    const op = this.#op;
    const founder = op.record.stage === 'new' && op.record.seed === node.address;
    if (founder && op.record.ca === undefined) {
      const [site, { supplied }] = [op.site(), op.input];
      const ca = await op.step(node, 'certs/ca', async (run) => {
        if (supplied) await run.on(node, 'importSuppliedCas', site, await sealedCas(run, site, node, supplied));
        return run.on(node, 'createAuthorities', site);
      });
      await saveRecord(op, () => ({ ca }));
    }
    await op.status.until(() => op.record.ca !== undefined);
    await this.#reachOpenedHosts(node);
    const site = op.site();
    await credentials(op, site, node);
    const { external } = site.settings.kubeadm.etcd;
    const founded = () => op.status.until(() => founder || op.record.stage !== 'new');
    await (external ? founded() : op.status.until(() => founder || this.#founding || op.record.stage !== 'new'));
    if (founder || external) await startKubelet(op, op.site(), node);
    if (external) {
      if (founder) await checkExternalEtcd(op, node, 'none');
    } else if (founder) await this.#foundEtcd(site, node);
    else await this.#joinEtcd(site, node, founded);
    const recorded = saveRecord(op, ({ stage, members }) => ({
      stage: founder ? 'founded' : stage,
      members: members.map((member) => (member.address === node.address ? { ...member, voter: true } : member)),
    }));
    // No API server starts before the cluster counts as founded.
    if (founder) await recorded;
    const start = () => startControlPlane(op, site, node).then(() => (this.#serving = true));
    await op.together([recorded, op.forHost(node, start)]);
    if (op.skipped.has(node.address)) throw new Skipped();
  }

  async #reachOpenedHosts(node: Node): Promise<void> {
    const { basis, ignorePreflightErrors } = this.#op.input;
    const opened = (address: string) => basis.firewalled?.includes(address) && this.#prepared.has(address);
    const peers = this.#op.nodes.filter(({ address }) => address !== node.address && opened(address));
    const ignore = [...ignorePreflightErrors, ...node.ignorePreflightErrors];
    if (peers.length > 0) await this.#op.on(node, 'preflight/reach').assertReachable(peers, ignore);
  }

  async #joinEtcd(site: Site, node: Node, founded: () => Promise<void>): Promise<void> {
    const op = this.#op;
    await op.status.until(() => !this.#learner || this.#learner === node.address || op.skipped.has(this.#learner));
    await joinEtcd(op, site, node, { stale: this.#work.planOf(node)?.dropsMember, founded });
    this.#learner = undefined;
  }

  #foundEtcd(site: Site, node: Node): Promise<void> {
    return this.#op.step(node, 'etcd/local', async (run) => {
      await run.on(node, 'foundEtcd', site, node);
      this.#founding = true;
      await run.on(node, 'etcd', site, node, { state: 'existing' });
    });
  }
}
