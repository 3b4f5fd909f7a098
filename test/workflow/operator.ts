// An operator at a terminal: the real client and a real Temporal server, with fake hosts at the far end.
import { Connection, WorkflowClient } from '@temporalio/client';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { openCluster } from '../../client/cluster.ts';
import { digestOf } from '../../planner/draft.ts';
import { useServer } from '../../workers/server/choose.ts';
import { Line } from '../fakes/line.ts';
import { kubeletProgram } from '../fakes/machine.ts';
import { ENDPOINT, World } from '../fakes/world.ts';
import { temporalBin } from '../lab/tools.ts';

export const CLUSTER = 'fake';
export const [OLD, NEW] = ['1.33.4', '1.34.3'];
const VERSIONS = ['1.31.4', '1.32.3', OLD, NEW];

/** cp1 is 192.0.2.11 and w1 is 192.0.2.21, in a range that is kept for documentation. */
export function addressOf(host: string): string {
  if (!host.startsWith('n')) return `192.0.2.${host.startsWith('cp') ? 1 : 2}${host.at(-1)}`;
  // The workers of a fleet, n0 and up, are in the range that is kept for benchmarks.
  const number = Number(host.slice(1));
  return `198.18.${Math.floor(number / 250)}.${1 + (number % 250)}`;
}

export function newWorld(): World {
  const world = new World();
  for (const host of ['cp1', 'cp2', 'cp3', 'cp4', 'w1', 'w2', 'w3', 'w4']) world.add(host, addressOf(host));
  return world;
}

/** Fake hosts need a few polls. These only keep a wait that cannot end from taking minutes. */
const TIMEOUTS = {
  controlPlaneComponentHealthCheck: '30s',
  kubeletHealthCheck: '30s',
  etcdAPICall: '30s',
  tlsBootstrap: '30s',
};

type Fields = Record<string, unknown>;

/** A cluster file in short. The other fields are added to its documents. */
export interface File {
  hosts: string[];
  version?: string;
  /** By host. */
  entries?: Record<string, Fields>;
  cluster?: Fields;
  configuration?: Fields;
  kubelet?: Fields;
  timeouts?: Fields;
}

export function textOf({ hosts, version = OLD, entries, cluster, configuration, kubelet, timeouts }: File): string {
  const kubeadm = 'kubeadm.k8s.io/v1beta4';
  const documents = [
    {
      apiVersion: 'slipway/v1',
      kind: 'Cluster',
      name: CLUSTER,
      artifacts: { kubelet: './kubelet-{version}' },
      hosts: hosts.map((host) => ({
        address: addressOf(host),
        role: host.startsWith('cp') ? 'control-plane' : 'worker',
        ...entries?.[host],
      })),
      ...cluster,
    },
    {
      apiVersion: kubeadm,
      kind: 'ClusterConfiguration',
      kubernetesVersion: `v${version}`,
      controlPlaneEndpoint: `${ENDPOINT}:6443`,
      encryptionAlgorithm: 'ECDSA-P256',
      networking: { podSubnet: '10.244.0.0/16' },
      ...configuration,
    },
    { apiVersion: kubeadm, kind: 'InitConfiguration', timeouts: { ...TIMEOUTS, ...timeouts } },
    kubelet && { apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration', ...kubelet },
  ];
  return documents.flatMap((document) => (document ? [stringify(document)] : [])).join('---\n');
}

/** A folder with the kubelets, and a Temporal server that its operators share. */
export async function openOffice() {
  const folder = await mkdtemp(join(tmpdir(), 'slipway-workflow-'));
  for (const version of VERSIONS) await writeFile(join(folder, `kubelet-${version}`), kubeletProgram(version));
  const env = { PATH: process.env.PATH, SLIPWAY_TEMPORAL_BIN: await temporalBin() };
  const server = await useServer({ ...env, SLIPWAY_HOME: join(folder, 'server') });
  const { address } = server.connection;
  const connection = await Connection.connect({ address });
  const latest = () => new WorkflowClient({ connection }).getHandle(`slipway/${CLUSTER}`);
  const operators: Operator[] = [];
  let homes = 0;

  /** Also ends the operation that they left open. */
  async function dismiss() {
    for (const operator of operators.splice(0)) await operator.leave();
    await latest()
      .terminate()
      .catch(() => undefined);
  }

  return {
    folder,
    connection,
    latest,
    dismiss,
    /** With a new home. `ownServer` gives it an embedded server, in place of the shared one. */
    operator(world: World, { ownServer = false } = {}): Operator {
      const own = { SLIPWAY_HOME: join(folder, `home-${++homes}`), ...(!ownServer && { TEMPORAL_ADDRESS: address }) };
      const operator = new Operator(world, folder, { ...env, ...own });
      operators.push(operator);
      return operator;
    },
    async close() {
      await dismiss();
      await connection.close();
      await server.release();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

export const planOptions = ({
  limit = [],
  phases = [],
  skipPhases = [],
  ignorePreflightErrors = [],
  caFrom = undefined,
}) => ({
  caFrom,
  limit,
  phases,
  skipPhases,
  ignorePreflightErrors,
});

/** Each method is one command, and gives the Progress at which that command would exit. */
export class Operator {
  readonly world: World;
  readonly env: Record<string, string | undefined>;
  /** Of the command that is running, or else the next. */
  line: Line;
  /** Of the operations that it starts. */
  batchSize?: number;
  pace = { pollMs: 1, backoffMs: 1 };
  readonly #folder: string;
  #client?: Awaited<ReturnType<typeof openCluster>>;
  #path?: string;
  #interrupt = new AbortController();

  constructor(world: World, folder: string, env: Record<string, string | undefined>) {
    [this.world, this.#folder, this.env, this.line] = [world, folder, env, new Line(world)];
  }

  async write(file: File): Promise<string> {
    const path = join(this.#folder, `${digestOf(file)}.yaml`);
    await writeFile(path, textOf(file));
    return path;
  }

  async open(file: File) {
    const path = await this.write(file);
    if (this.#client && path === this.#path) return this.#client;
    const earlier = this.#client;
    const options = { env: this.env, hosts: this.line.host, ...this.pace };
    const client = await openCluster(path, Object.defineProperty(options, 'batchSize', { get: () => this.batchSize }));
    [this.#client, this.#path] = [client, path];
    await earlier?.close();
    return client;
  }

  async plan(file: File, options = {}) {
    return (await (await this.open(file)).proposeApply(planOptions(options), { readOnly: true })).plan;
  }

  /** Undefined if there is nothing to do. */
  async apply(file: File, options = {}) {
    const client = await this.open(file);
    if (await client.resumeApply(planOptions(options))) return this.follow(options);
    return this.#carryOut(await client.proposeApply(planOptions(options), options), options);
  }

  async remove(file: File, host: string, options = {}) {
    return this.#carryOut(await (await this.open(file)).propose({ command: 'remove', host }, options));
  }

  async reset(file: File) {
    return this.#carryOut(await (await this.open(file)).propose({ command: 'reset' }));
  }

  async rollBack(file: File, options = {}) {
    return this.#carryOut(await (await this.open(file)).propose({ command: 'rollback' }, options));
  }

  async renew(file: File) {
    return this.#carryOut(await (await this.open(file)).propose({ command: 'renew' }));
  }

  async rotate(file: File, key: string, options = {}) {
    const proposal = await (
      await this.open(file)
    ).propose({ command: 'rotate', options: { key, ...options } }, options);
    return this.#carryOut(proposal);
  }

  async restore(file: File, options) {
    return this.#carryOut(await (await this.open(file)).propose({ command: 'restore', options }, options), options);
  }

  /** Sends the command, as from a second terminal. */
  async signal(command, ...hosts: string[]) {
    await this.#client?.steer(['retry', 'skip'].includes(command) ? { command, hosts } : { command });
  }

  async steer(command, ...hosts: string[]) {
    await this.signal(command, ...hosts);
    return this.follow();
  }

  async follow({ waitForWindow = false, onProgress = () => undefined } = {}) {
    const { signal } = this.#interrupt;
    const progress = await this.#client?.follow(onProgress, { signal, waitForWindow });
    if (signal.aborted) await this.leave();
    return progress;
  }

  /** The running command stops dead: nothing more of it reaches a host. Its operation stays open. */
  kill(): void {
    this.line.sever();
    this.#interrupt.abort();
  }

  async leave() {
    this.kill();
    await this.#client?.close();
    [this.#client, this.line, this.#interrupt] = [undefined, new Line(this.world), new AbortController()];
  }

  async #carryOut(proposal, options = {}) {
    if (proposal.empty) return undefined;
    await proposal.start();
    return this.follow(options);
  }
}
