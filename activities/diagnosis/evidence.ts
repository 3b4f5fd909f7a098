// One host's part of a bug report. Keys and kubeconfigs are never read, and the rest is scrubbed before it leaves.
import { HOST_WORKER_UNIT } from '../../cluster/calls.ts';
import { HOST_RECORD, KUBELET_DIR, KUBELET_UNIT, MANIFESTS } from '../../cluster/paths.ts';
import { messageOf } from '../../cluster/problem.ts';
import { redactFile } from '../../cluster/redact.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import { componentsOf, type Node } from '../../cluster/spec.ts';
import { kubeletFiles } from '../../render/kubelet.ts';
import { KUBELET_UNIT_FILES } from '../../render/systemd.ts';
import { sandboxesOf } from '../resources/swap.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';
import { runtimeUnitOf } from './examine.ts';
import { scrubLines, scrubText, scrubYaml } from './scrub.ts';

/** With these, a host worker's answer fits into one of Temporal's payloads. */
const LINES = 200;
const WIDTH = 600;
const FILE_SIZE = 32_768;

export interface Evidence {
  files: { name: string; content: string }[];
  /** What could not be read, each with why. */
  gaps: string[];
}

export async function collectEvidence(at: Attempt, site: Site, node: Node): Promise<Evidence> {
  const evidence: Evidence = { files: [], gaps: [] };
  const orGap = <T>(name: string, read: Promise<T>) =>
    read.catch((error: unknown) => void evidence.gaps.push(`${name}: ${scrubText(messageOf(error))}`));

  async function log(name: string, read: Promise<string[]>): Promise<void> {
    const lines = await orGap(`logs/${name}.log`, read);
    if (lines) evidence.files.push({ name: `logs/${name}.log`, content: `${scrubLines(lines, WIDTH).join('\n')}\n` });
  }

  async function file(path: string, scrub: (text: string) => string): Promise<void> {
    const read = readFile(at, path).then((text) => text && scrub(text));
    const content = await orGap(path, read);
    if (content !== undefined) evidence.files.push({ name: path.slice(1), content: content.slice(0, FILE_SIZE) });
  }

  async function podLogs(component: string): Promise<void> {
    const sandboxes = (await orGap(`logs/${component}.log`, sandboxesOf(at, node, component))) ?? [];
    const containers = sandboxes.flatMap((pod) => pod.containers).filter(({ name }) => name === component);
    for (const [index, { id }] of containers.slice(0, 2).entries()) {
      await log(index === 0 ? component : `${component}.previous`, at.host.runtime(node.criSocket).log(id, LINES));
    }
  }

  const rendered = kubeletFiles(site.settings, node)
    .map(({ content }) => content)
    .join('\n');
  const units = [KUBELET_UNIT, runtimeUnitOf(node), ...(node.queue === undefined ? [] : [HOST_WORKER_UNIT])];
  const manifests = ((await orGap(MANIFESTS, at.host.list(MANIFESTS))) ?? []).map((name) => `${MANIFESTS}/${name}`);
  await Promise.all([
    ...units.map((unit) => log(unit.replace('.service', ''), at.host.journal(unit, LINES))),
    ...(isControlPlane(node) ? componentsOf(site.settings) : []).map(podLogs),
    ...[...manifests, `${KUBELET_DIR}/config.yaml`].map((path) => file(path, scrubYaml)),
    file(HOST_RECORD, scrubText),
    ...[...KUBELET_UNIT_FILES, `${KUBELET_DIR}/kubeadm-flags.env`].map((path) =>
      file(path, (text) => scrubText(redactFile(text, rendered))),
    ),
  ]);
  evidence.files.sort((a, b) => a.name.localeCompare(b.name));
  return evidence;
}
