// The world outside a data centre: a private registry and a download site, which only a proxy can name and reach.
import type { ChildProcess } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { imageTags } from '../lab/images.ts';
import type { Lab, LabHost } from '../lab/index.ts';
import { stdoutOf } from '../lab/process.ts';
import { aptInstall, debianRoot } from '../lab/tools.ts';
import { releaseOf } from '../../cluster/versions.ts';
import { eventually } from './eventually.ts';
import { REGISTRY_USER, registryFiles } from './registry.ts';
import { ARCH, runtimeArtifacts, runtimeReleases, type Releases } from './releases.ts';

export const REGISTRY = 'registry.example:5000';
const DOWNLOADS = 'downloads.example:8080';
const PROXY = '10.77.0.1:3128';
const PROXY_USER = 'hosts';
const LIST = 'application/vnd.oci.image.index.v1+json';

/** By their names in the lab, the names in the registry. `k8s` serves as an imageRepository and as a mirror. */
export function imagesOf(versions: string[]): [string, string][] {
  const components = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kube-proxy'];
  const own = versions.flatMap((version) => [
    ...components.map((name) => `${name}:v${version}`),
    `pause:${releaseOf(version).pause}`,
  ]);
  const coreDns = `coredns:${imageTags.coreDns}`;
  return [
    ...[...new Set([...own, `etcd:${imageTags.etcd}`, `coredns/${coreDns}`])].map((name): [string, string] => [
      `registry.k8s.io/${name}`,
      `k8s/${name}`,
    ]),
    [`registry.k8s.io/coredns/${coreDns}`, `k8s/${coreDns}`],
    ['docker.io/library/busybox:lab', 'hub/library/busybox:lab'],
  ];
}

export class Outside {
  readonly #running: ChildProcess[] = [];
  readonly #proxyPassword = randomBytes(9).toString('hex');
  /** One line for each request that the proxy has had. */
  proxyLog = '';

  private constructor(
    private readonly lab: Lab,
    private readonly registry: Awaited<ReturnType<typeof registryFiles>>,
    private readonly releases: Releases,
  ) {}

  /** `stock` must still have the lab's images, which it pushes to the registry. */
  static async open(lab: Lab, stock: LabHost, versions: string[]): Promise<Outside> {
    await aptInstall('tinyproxy-bin', 'curl');
    const registry = await registryFiles(join(lab.dir, 'registry'), 'registry.example', 5000);
    const outside = new Outside(lab, registry, await runtimeReleases());
    await outside.start();
    const { password, caFile } = registry;
    const pushes = imagesOf(versions).map(
      ([from, to]) =>
        `ctr -n k8s.io images push --tlscacert /tmp/ca.pem --user "${REGISTRY_USER}:$password" ${REGISTRY}/${to} ${from}`,
    );
    const script = `set -e; IFS= read -r password; cat >/tmp/ca.pem
export HTTPS_PROXY=http://${PROXY_USER}:${outside.#proxyPassword}@${PROXY}
{ ${pushes.join('\n')}; } >/dev/null`;
    await stock.sh(script, `${password}\n${await readFile(caFile, 'utf8')}`);
    return outside;
  }

  /** For the operator. */
  get env() {
    return { LAB_REGISTRY_PASSWORD: this.registry.password, LAB_PROXY_PASSWORD: this.#proxyPassword };
  }

  /** Fields of a Cluster document. The upstream registries are mirrored, and the registry can be an imageRepository. */
  get fields() {
    const { caFile } = this.registry;
    return {
      proxy: { url: `http://${PROXY}`, username: PROXY_USER, password: { env: 'LAB_PROXY_PASSWORD' } },
      registries: {
        [REGISTRY]: { caFile, username: REGISTRY_USER, password: { env: 'LAB_REGISTRY_PASSWORD' } },
        'registry.k8s.io': { mirrors: [`https://${REGISTRY}/k8s`] },
        'docker.io': { mirrors: [`https://${REGISTRY}/hub`] },
      },
      artifacts: runtimeArtifacts(this.releases, `http://${DOWNLOADS}`),
    };
  }

  /** Publishes busybox in a list of platforms, and returns a reference to that list by digest. */
  async publishList(): Promise<string> {
    const { password, caFile } = this.registry;
    const curl = async (reference: string, ...args: string[]) => {
      const login = ['--cacert', caFile, '--user', `${REGISTRY_USER}:${password}`];
      const url = `https://127.0.0.1:5000/v2/hub/library/busybox/manifests/${reference}`;
      return stdoutOf('Asking the registry', await this.lab.run('curl', ['-qsSf', ...login, ...args, url]));
    };
    const accept =
      'Accept: application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json';
    const digestOf = (text: string) => `sha256:${createHash('sha256').update(text).digest('hex')}`;
    const own = await curl('lab', '-H', accept);
    const { mediaType } = JSON.parse(own);
    const foreign = `${own} `;
    await curl('foreign', '-XPUT', '-H', `Content-Type: ${mediaType}`, '--data-binary', foreign);
    const manifests = Object.entries({ s390x: foreign, [ARCH]: own }).map(([architecture, text]) => ({
      mediaType,
      digest: digestOf(text),
      size: text.length,
      platform: { os: 'linux', architecture },
    }));
    const list = JSON.stringify({ schemaVersion: 2, mediaType: LIST, manifests });
    await curl('list', '-XPUT', '-H', `Content-Type: ${LIST}`, '--data-binary', list);
    return `docker.io/library/busybox@${digestOf(list)}`;
  }

  async start(): Promise<void> {
    const { lab } = this;
    const [hosts, config] = [join(lab.dir, 'proxy-hosts'), join(lab.dir, 'tinyproxy.conf')];
    await writeFile(hosts, '127.0.0.1 localhost registry.example downloads.example\n');
    const [address, port] = PROXY.split(':');
    const settings = [`Listen ${address}`, `Port ${port}`, 'Timeout 60', 'LogLevel Connect', 'ConnectPort 5000'];
    await writeFile(config, [...settings, `BasicAuth ${PROXY_USER} ${this.#proxyPassword}`, ''].join('\n'));
    // In a mount namespace of its own, the proxy alone knows the two names.
    const script = 'mount --bind "$0" /etc/hosts && exec tinyproxy -d -c "$1"';
    const proxy = lab.spawn('unshare', ['--mount', 'sh', '-c', script, hosts, config]);
    proxy.stdout.on('data', (chunk) => (this.proxyLog += chunk));
    const site = ['httpd', '-f', '-p', '127.0.0.1:8080', '-h', this.releases.folder];
    const busybox = join(await debianRoot(), 'usr/bin/busybox');
    this.#running.push(proxy, lab.spawn('docker-registry', ['serve', this.registry.config]), lab.spawn(busybox, site));
    let said = '';
    for (const child of this.#running) {
      child.stdout?.resume();
      child.stderr?.on('data', (chunk) => (said += chunk));
    }
    await eventually(
      async () => {
        const { stdout } = await lab.run('ss', ['-Hltn']);
        if (![PROXY, ':5000', ':8080'].every((each) => stdout.includes(each)))
          throw new Error(`Not all listen: ${said}`);
      },
      { seconds: 30, everyMs: 200 },
    );
  }

  /** From here on nothing can be had from outside, until `start`. */
  async stop(): Promise<void> {
    await Promise.all(this.#running.splice(0).map((child) => child.kill('SIGKILL') && once(child, 'exit')));
  }
}
