// Installs, updates and removes host workers over SSH, and makes bundles for hosts that have no SSH.
import { randomUUID } from 'node:crypto';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import type { Host } from '../access/host.ts';
import { installHostWorker, uninstallHostWorker } from '../activities/node/host-worker.ts';
import { reader } from '../activities/runtime/run.ts';
import { HOST_WORKER_UNIT } from '../cluster/calls.ts';
import { hostProblems } from '../cluster/gates/ownership.ts';
import { withoutCredentials } from '../cluster/log-text.ts';
import { Failure, messageOf, type Problem, refusal } from '../cluster/problem.ts';
import { siteOf } from '../cluster/site.ts';
import type { Cluster, HostSpec } from '../cluster/spec.ts';
import { memberNamed } from '../planner/draft.ts';
import { bundleScript, HOST_WORKER, publishedName } from '../render/host-worker.ts';
import { hostKey } from '../workers/codec/host-codec.ts';
import { type Keyring, openKeyring } from '../workers/codec/keyring.ts';
import { homeOf } from '../workers/home/home.ts';
import { defaultNode } from '../workers/host/node.ts';
import { type HostRuntime, hostRuntime, NODE_REMEDY } from '../workers/host/runtime.ts';
import { type HostSettings, hostSettingsIn, type HostTemporal } from '../workers/host/settings.ts';
import { sharedServer } from '../workers/server/choose.ts';
import type { ClusterClient } from './cluster.ts';
import { type HostCredentials, hostTemporalOf } from './host-temporal.ts';

const HOSTS_AT_ONCE = 8;
/** A worker that has just been started may need longer than one read waits. */
const GREETINGS = 3;

export interface InstallOptions extends HostCredentials {
  /** The hosts' Node: the program, or the path or URL of a release's .tar.gz. Default: a supported one. */
  node?: string;
}

export interface HostWorkerOutcome {
  address: string;
  changed: string[];
  problems: Problem[];
}

type Client = Pick<ClusterClient, 'cluster' | 'env' | 'read' | 'deps'>;
type WorkerHost = HostSpec & { queue: string };

const hasWorker = (host: HostSpec): host is WorkerHost => host.queue !== undefined;

const runtimeFor = (env: Client['env'], { node }: InstallOptions, arch: string) =>
  hostRuntime(node ?? defaultNode(arch), join(homeOf(env), 'downloads'));

/** `word` is an address, or a name that the file gives. */
function hostNamed({ hosts }: Cluster, word: string): HostSpec {
  const host = memberNamed(hosts, word);
  if (host) return host;
  throw refusal(
    'HostWorker',
    `The file lists no host ${word}.`,
    'Give its address, or the name that it has in the file.',
  );
}

function workerNamed(cluster: Cluster, word: string): WorkerHost {
  const host = hostNamed(cluster, word);
  if (hasWorker(host)) return host;
  throw refusal('HostWorker', `${host.address} is reached over SSH.`, 'Give it `via: worker` in the file.');
}

export function hostSettingsOf(
  { address, queue }: WorkerHost,
  [current]: Keyring,
  temporal: HostTemporal,
): HostSettings {
  const { id, secret } = hostKey(current, queue);
  return { format: 1, address, queue, key: { id, secret: secret.toString('base64') }, temporal };
}

/** One host's failure leaves the others to go on. Nothing is done to a host of another cluster. */
function onEach<H extends HostSpec>(
  { cluster, deps }: Client,
  hosts: H[],
  work: (spec: H, host: Host, found: { arch: string; changed: string[] }) => Promise<void>,
): Promise<HostWorkerOutcome[]> {
  return pLimit(HOSTS_AT_ONCE).map(new Set(hosts), async (spec) => {
    const { address } = spec;
    const changed: string[] = [];
    try {
      const seen = await reader(deps)(spec, 'observe', siteOf(cluster));
      const foreign = hostProblems(spec, seen, cluster, undefined).filter(({ name }) => name === 'OtherCluster');
      if (foreign.length > 0) throw new Failure('refused', ...foreign);
      await work(spec, deps.host(spec), { arch: seen.facts.arch, changed });
      return { address, changed, problems: [] };
    } catch (error) {
      const unexpected = {
        name: 'Error',
        reason: withoutCredentials(messageOf(error)),
        remedy: 'Run the command again.',
      };
      const problems = error instanceof Failure ? error.problems : [unexpected];
      return { address, changed, problems: problems.map((problem) => ({ ...problem, host: address })) };
    }
  });
}

async function awaitAnswer({ read }: Client, spec: WorkerHost, host: Host): Promise<void> {
  for (let greeting = 1; ; greeting++) {
    try {
      await read(spec, 'readBookkeeping');
      return;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      if (error.kind === 'transient' && greeting < GREETINGS) continue;
      const evidence = (await host.journal(HOST_WORKER_UNIT, 6)).map(withoutCredentials);
      const remedy =
        'Check that the host can reach Temporal, and its credential. --temporal-address gives it another way.';
      throw new Failure(error.kind, ...error.problems.map((problem) => ({ ...problem, remedy, evidence })));
    }
  }
}

/** Without `names`, on every host with `via: worker` that is not held. It ends when each has answered through Temporal. */
export async function installHostWorkers(client: Client, names: string[], options: InstallOptions = {}) {
  const { cluster, env } = client;
  const all = cluster.hosts.filter(hasWorker).filter(({ hold }) => hold === undefined);
  const hosts = names.length > 0 ? names.map((word) => workerNamed(cluster, word)) : all;
  if (hosts.length === 0)
    throw refusal('HostWorker', 'The file has no host to install a worker on.', 'Give hosts `via: worker`.');
  const [server, keyring] = await Promise.all([sharedServer(env), openKeyring(homeOf(env))]);
  const runtimes = new Map<string, Promise<HostRuntime>>();
  return onEach(client, hosts, async (spec, host, { arch, changed }) => {
    const loading = runtimes.get(arch) ?? runtimeFor(env, options, arch);
    runtimes.set(arch, loading);
    const runtime = await loading;
    if (arch !== runtime.arch) {
      throw refusal('HostWorker', `The host is ${arch}, and the Node at hand is for ${runtime.arch}.`, NODE_REMEDY);
    }
    const earlier = (await host.read([HOST_WORKER.settings])).get(HOST_WORKER.settings);
    const installed = earlier && hostSettingsIn(earlier.content)?.temporal;
    const settings = hostSettingsOf(spec, keyring, await hostTemporalOf(server, spec.address, options, installed));
    changed.push(...(await installHostWorker(host, settings, runtime.files, NODE_REMEDY)));
    await awaitAnswer(client, spec, host);
  });
}

/** The hosts may have either `via`. */
export function uninstallHostWorkers(client: Client, names: string[]): Promise<HostWorkerOutcome[]> {
  const hosts = names.map((word) => hostNamed(client.cluster, word));
  return onEach(client, hosts, async (_, host, { changed }) => {
    changed.push(...(await uninstallHostWorker(host)));
  });
}

/** The script holds the host's keys. What is written to `folder` holds no secret, and must be served at `url`. */
export async function hostWorkerBundle(
  { cluster, env }: Pick<Client, 'cluster' | 'env'>,
  name: string,
  { url, folder, ...options }: InstallOptions & { url: string; folder: string },
): Promise<{ address: string; build: string; published: string[]; content: string }> {
  const spec = workerNamed(cluster, name);
  if (!/^https?:\/\/[^/@\s]+(\/[^?#\s]*)?$/i.test(url.trim()) || !URL.canParse(url)) {
    throw refusal('HostWorker', '--url is not the http(s) URL of a folder.', 'Give one without a password or a query.');
  }
  const temporal = await hostTemporalOf(await sharedServer(env), spec.address, options);
  const [keyring, { build, files }] = await Promise.all([
    openKeyring(homeOf(env)),
    runtimeFor(env, options, process.arch === 'x64' ? 'amd64' : process.arch),
  ]);
  try {
    await mkdir(folder, { recursive: true });
    for (const file of files) {
      // The folder may be being served, and bundles for other hosts may be being made.
      const draft = join(folder, `.${publishedName(file)}.${randomUUID()}`);
      await writeFile(draft, file.content);
      await rename(draft, join(folder, publishedName(file)));
    }
  } catch (error) {
    throw refusal(
      'HostWorker',
      `Cannot write to ${folder}: ${messageOf(error)}`,
      'Give --folder one that you may write to.',
    );
  }
  const content = bundleScript(hostSettingsOf(spec, keyring, temporal), files, new URL(url).href);
  return { address: spec.address, build, published: files.map(publishedName), content };
}
