// `slipway render`: what a control-plane host would get, written to a local folder.
import { existsSync } from 'node:fs';
import { chmod, mkdir, readdir, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { CA_CERT_DIRS } from '../cluster/facts.ts';
import { canonicalIp, endpointOf, isIp } from '../cluster/net.ts';
import { KUBERNETES } from '../cluster/paths.ts';
import { Failure, messageOf, refusal } from '../cluster/problem.ts';
import { componentsOf, type Node } from '../cluster/spec.ts';
import type { ParsedFile } from '../config/load.ts';
import { kubeletFiles } from '../render/kubelet.ts';
import type { File } from '../render/output.ts';
import { renderPki } from '../render/pki/index.ts';
import { MANIFEST_MODE, manifestPath, manifestText, staticPod } from '../render/static-pods.ts';

type Loaded = Pick<ParsedFile, 'settings' | 'hostFor'>;

export interface RenderOptions {
  nodeName: string;
  address: string;
  out: string;
}

const DEFAULT_CRI_SOCKET = 'unix:///var/run/containerd/containerd.sock';
const NODE_NAME = /^(?=.{1,253}$)[a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*$/;

/** No host is asked for its facts. For the CA folders this machine stands in, as it does when kubeadm runs on it. */
export function offlineNode(loaded: Loaded, nodeName: string, address: string): Node {
  const name = nodeName.trim().toLowerCase();
  const ip = address.trim().replace(/^\[(.*)\]$/, '$1');
  if (!NODE_NAME.test(name)) {
    throw refusal(
      'Render',
      `${JSON.stringify(nodeName)} is not a node name.`,
      'Use letters, digits, "-" and ".", as in cp-1.',
    );
  }
  if (!isIp(ip)) {
    throw refusal(
      'Render',
      `${JSON.stringify(address)} is not an IP address.`,
      "Give the node's address, without a port.",
    );
  }
  const host = loaded.hostFor(name, canonicalIp(ip));
  return {
    ...host,
    name,
    address: canonicalIp(ip),
    criSocket: host.criSocket ?? DEFAULT_CRI_SOCKET,
    arch: 'amd64',
    caCertDirs: CA_CERT_DIRS.filter((folder) => existsSync(folder)),
    systemdResolved: false,
  };
}

/** Returns the absolute paths written. It never replaces a file, and writes none until all are rendered. */
export async function renderHost(loaded: Loaded, { nodeName, address, out }: RenderOptions): Promise<string[]> {
  const { settings } = loaded;
  const node = offlineNode(loaded, nodeName, address);
  const endpoint = endpointOf(settings, node);
  const manifests = componentsOf(settings).map((component) => ({
    path: manifestPath(component),
    content: manifestText(staticPod(component, settings, node)),
    mode: MANIFEST_MODE,
  }));
  const files = [...manifests, ...kubeletFiles(settings, node), ...(await renderPki(settings, node, endpoint))]
    // Resolved from the root first, so that no `..` in certificatesDir leads out of the folder.
    .map((file) => ({ ...file, path: join(resolve(out), resolve('/', file.path)) }))
    .sort((a, b) => (a.path < b.path ? -1 : 1));
  try {
    await writeNew(resolve(out), files);
  } catch (error) {
    if (error instanceof Failure) throw error;
    throw refusal(
      'Render',
      `Cannot write under ${resolve(out)}: ${messageOf(error)}`,
      'Give --out a folder that you may write to.',
    );
  }
  return files.map(({ path }) => path);
}

async function writeNew(root: string, files: File[]): Promise<void> {
  const remedy = 'Give --out a new folder, or remove what is there.';
  const folder = join(root, KUBERNETES);
  if (existsSync(folder) && (await readdir(folder)).length > 0)
    throw refusal('Render', `${folder} is not empty.`, remedy);
  const taken = files.find(({ path }) => existsSync(path));
  if (taken) throw refusal('Render', `${taken.path} exists already.`, remedy);
  for (const { path, content, mode } of files) {
    await makeFolder(dirname(path));
    await writeFile(path, content, { mode, flag: 'wx' });
    await chmod(path, mode);
  }
}

/** With mode 0755 whatever the umask. A folder that exists keeps its mode. */
async function makeFolder(path: string): Promise<void> {
  if (existsSync(path)) return;
  await makeFolder(dirname(path));
  await mkdir(path);
  await chmod(path, 0o755);
}
