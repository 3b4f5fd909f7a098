// A long-lived worker's own copy of a cluster file. The operation says what to do; this says how the worker logs in
// and where its files are.
import { access, constants, stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { openProgram } from '../../access/artifacts/programs.ts';
import { type Addon, isLocalChart } from '../../cluster/addons.ts';
import type { Needs } from '../../cluster/probe.ts';
import { Failure, messageOf, type Problem } from '../../cluster/problem.ts';
import type { Contact } from '../../cluster/site.ts';
import type { Cluster, Settings } from '../../cluster/spec.ts';
import { isLocal, relocated } from '../../cluster/supply.ts';
import { readAddon } from '../../config/addon-files.ts';
import { Place, Report } from '../../config/diagnostic.ts';
import { loadCluster } from '../../config/load.ts';

async function stampOf(paths: string[]): Promise<string> {
  const found = await Promise.all(paths.map((path) => stat(path, { bigint: true }).catch(() => undefined)));
  return found.map((each) => (each ? `${each.ino} ${each.size} ${each.ctimeNs}` : 'missing')).join();
}

export class ServedFile {
  readonly path: string;
  layers: string[] = [];
  #cluster: Cluster;
  /** Of the file and the layers that were known before it was read. So one with new layers is read once more. */
  #stamp: string;

  static async open(path: string): Promise<ServedFile> {
    const stamp = await stampOf([path]);
    const { cluster, layers = [] } = await loadCluster(path);
    return Object.assign(new ServedFile(path, cluster, stamp), { layers });
  }

  private constructor(path: string, cluster: Cluster, stamp: string) {
    this.path = path;
    this.#cluster = cluster;
    this.#stamp = stamp;
  }

  /** The last good content. */
  get cluster(): Cluster {
    return this.#cluster;
  }

  get name(): string {
    return this.#cluster.name;
  }

  /** True if the file has changed. A change that cannot be used is thrown once, and the last good content stays. */
  async reload(): Promise<boolean> {
    const stamp = await stampOf([this.path, ...this.layers]);
    if (stamp === this.#stamp) return false;
    this.#stamp = stamp;
    const { cluster, layers = [] } = await loadCluster(this.path);
    if (cluster.name !== this.name) throw new Error(`It now describes cluster ${cluster.name}. Restart the worker.`);
    [this.#cluster, this.layers] = [cluster, layers];
    return true;
  }

  /** Read anew, with the patches and addons that it names. Rejects if it is not valid now. */
  async current(): Promise<Cluster> {
    const { cluster } = await loadCluster(this.path).catch((error: unknown) => {
      throw new Failure('refused', this.#problem(`cannot use its cluster file: ${messageOf(error)}`, 'Correct it'));
    });
    if (cluster.name === this.name) return cluster;
    throw new Failure('refused', this.#problem(`now has cluster ${cluster.name} in its file.`, 'Correct the name'));
  }

  /** The worker's key goes only to hosts that its own file lists. A host key that the operation pins still holds. */
  contactFor(contact: Contact): Contact {
    const own = this.#cluster.hosts.find(({ address }) => address === contact.address);
    if (!own) throw new Failure('refused', this.#unlisted(contact.address));
    return { ...contact, ssh: { ...own.ssh, hostKey: contact.ssh.hostKey ?? own.ssh.hostKey } };
  }

  readonly locate = (settings: Settings): Settings => relocated(settings, this.#cluster.settings);

  /** With this machine's paths. Whoever reads the files checks that they are the ones that were planned. */
  readonly locateAddon = (addon: Addon): Addon => {
    const own = this.#cluster.addons?.find(({ name }) => name === addon.name);
    if (!own) return addon;
    if ('manifests' in own) return 'manifests' in addon ? { ...addon, manifests: own.manifests } : addon;
    return 'chart' in addon
      ? { ...addon, valuesFiles: own.valuesFiles, chart: (isLocalChart(addon) ? own : addon).chart }
      : addon;
  };

  async lacks({ hosts, kubelets, addons }: Needs, cache: string): Promise<Problem[]> {
    const listed = new Map(this.#cluster.hosts.map(({ address, ssh }) => [address, ssh]));
    const problems = hosts.filter((address) => !listed.has(address)).map((address) => this.#unlisted(address));
    for (const keyFile of new Set(hosts.flatMap((address) => listed.get(address)?.keyFile ?? []))) {
      await access(keyFile, constants.R_OK).catch((error: unknown) => {
        problems.push(this.#problem(`cannot read its SSH key: ${messageOf(error)}`, 'Correct ssh.keyFile'));
      });
    }
    for (const addon of addons) {
      if (readAddon(this.locateAddon(addon), new Place(new Report(), addon.name)).digest === addon.digest) continue;
      problems.push(
        this.#problem(
          `lacks the files of addon ${addon.name} that this plan was made with.`,
          'Copy them, and list the addon',
        ),
      );
    }
    const { settings } = this.#cluster;
    const { source } = settings.kubeletArtifact;
    for (const { version, arch, sha256 } of kubelets) {
      const planned = { source, checksums: { [`${version}/${arch}`]: sha256 } };
      // A download may take longer than the command waits, and is checked against its own checksum later.
      if (settings.artifacts?.bundle === undefined && !isLocal(planned)) continue;
      await openProgram({ ...settings, version, kubeletArtifact: planned }, 'kubelet', arch, cache).catch(
        (error: unknown) => {
          const reason = `lacks the kubelet ${version} that this plan was made with. ${messageOf(error)}`;
          problems.push(this.#problem(reason, 'Copy that file to the worker, or correct artifacts.kubelet'));
        },
      );
    }
    return problems;
  }

  #unlisted(host: string): Problem {
    return { ...this.#problem(`has no host ${host} in its cluster file.`, 'Add the host'), host };
  }

  #problem(what: string, fix: string): Problem {
    const remedy = `${fix} in ${this.path} on that machine. The worker needs no restart.`;
    return { name: 'WorkerFiles', reason: `The worker on ${hostname()} ${what}`, remedy };
  }
}
