// Real hosts on one machine. See docs/lab.md.
import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { buildLab, type Parts } from './build.ts';
import { clusterFileText, type ClusterFileOptions } from './cluster-file.ts';
import { LabHost, makeSshKey } from './host.ts';
import { endpoint, Hub, maxHosts, type SpawnOptions } from './hub.ts';
import { outcomeOf, stdoutOf, type Outcome } from './process.ts';
import { claimLab, hostFolder, hostNumbers, keepLab, labFolder, recordOf, removeLab } from './registry.ts';
import { kubernetesBin } from './tools.ts';

export type { ClusterFileOptions, Lab, LabHost, Outcome };

/** Within one minor of three of the lab's four versions; basic commands work against the fourth too. */
const kubectlVersion = '1.33.4';

class Lab {
  readonly endpoint = endpoint;
  /** A scratch folder that goes with the lab. */
  readonly dir: string;
  /** Logs in as `root` or `ops` on every host. */
  readonly keyFile: string;
  readonly hosts: LabHost[];
  private readonly hub: Hub;

  constructor(
    readonly name: string,
    private readonly parts: Parts,
    numbers: number[],
  ) {
    this.dir = join(labFolder(name), 'scratch');
    this.keyFile = join(labFolder(name), 'id_ed25519');
    this.hub = new Hub(labFolder(name));
    this.hosts = numbers.map((number) => this.host(number));
  }

  /** Installs and boots the next host. */
  async addHost(): Promise<LabHost> {
    const number = this.hosts.length + 1;
    if (number > maxHosts) throw new Error(`A lab holds at most ${maxHosts} hosts.`);
    const host = this.host(number);
    this.hosts.push(host);
    await mkdir(hostFolder(this.name, number)); // Fails if another process has added this host.
    await host.wipe();
    return host;
  }

  /** Starts a program of this machine where it can reach the hosts and nothing else. */
  spawn(program: string, args: string[] = [], options?: SpawnOptions): ChildProcessWithoutNullStreams {
    return this.hub.spawn(program, args, options);
  }

  run(
    program: string,
    args: string[] = [],
    options: SpawnOptions & { input?: string | Buffer } = {},
  ): Promise<Outcome> {
    return outcomeOf(this.spawn(program, args, options), options.input);
  }

  async kubectl(kubeconfig: string, ...args: string[]): Promise<string> {
    const kubectl = join(await kubernetesBin(kubectlVersion), 'kubectl');
    const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: join(labFolder(this.name), 'kubectl-cache') };
    return stdoutOf(`kubectl ${args.join(' ')}`, await this.run(kubectl, args, { env }));
  }

  delaySsh(roundTripMs: number): Promise<void> {
    return this.hub.delaySsh(roundTripMs);
  }

  /** Writes a cluster file that works in the lab, and returns its path. */
  async clusterFile(options: ClusterFileOptions): Promise<string> {
    const path = resolve(this.dir, options.path ?? `${options.name ?? 'cluster'}.yaml`);
    const kubelet = join(labFolder(this.name), 'releases', '{version}', 'kubelet');
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, clusterFileText(options, this.keyFile, kubelet));
    return path;
  }

  /** Ends the hosts and everything started in the hub, and removes the lab's files. */
  down(): Promise<void> {
    return removeLab(this.name);
  }

  private host(number: number): LabHost {
    return new LabHost(number, hostFolder(this.name, number), this.hub, this.parts, this.keyFile);
  }
}

export interface LabOptions {
  hosts: number;
  name?: string;
  /** Stay up after this process has ended, until `down`. */
  keep?: boolean;
}

export async function startLab(options: LabOptions): Promise<Lab> {
  const { hosts, name = `lab-${randomBytes(4).toString('hex')}`, keep = false } = options;
  if (!Number.isInteger(hosts) || hosts < 0 || hosts > maxHosts) {
    throw new Error(`The number of hosts must be a whole number from 0 to ${maxHosts}.`);
  }
  const folder = labFolder(name);
  const parts = await buildLab();
  await claimLab(name);
  const lab = new Lab(name, parts, []);
  try {
    await mkdir(lab.dir);
    await mkdir(join(folder, 'releases'));
    for (const [version, bin] of Object.entries(parts.releases)) await symlink(bin, join(folder, 'releases', version));
    await makeSshKey(lab.keyFile);
    await new Hub(folder).create();
    // All must have settled before a failure takes the lab down, or a late one would boot into the ruins.
    const boots = Array.from({ length: hosts }, () => lab.addHost());
    await Promise.allSettled(boots);
    await Promise.all(boots);
    if (keep) await keepLab(name);
    return lab;
  } catch (error) {
    await lab.down();
    throw error;
  }
}

/** Attaches to a lab that another process started. Its owner stays the same. */
export async function openLab(name: string): Promise<Lab> {
  if (!recordOf(name)) throw new Error(`No lab called ${name} is up. Start one: npm run lab -- --name ${name} up 3`);
  return new Lab(name, await buildLab(), await hostNumbers(name));
}
