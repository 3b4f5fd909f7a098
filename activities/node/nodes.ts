// A host's Node object.
import { z } from 'zod';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { CORDONED_BY, uncordon as liftCordon } from '../../access/kubernetes/drain.ts';
import { internalAddresses, isReady, nodeRef, nodeSchema } from '../../access/kubernetes/objects.ts';
import { ANNOTATE } from '../../cluster/adoption.ts';
import { canonical } from '../../cluster/json.ts';
import { GO, type Verdict } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node, Taint } from '../../cluster/spec.ts';
import type { LiveNode } from '../../cluster/survey.ts';
import { nodeMarks } from '../../render/node.ts';
import { evidenceOn } from '../describe/evidence.ts';
import { converge, type Resource } from '../resources/converge.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { apiOf, apiToChange } from '../runtime/clients.ts';

/** The labels and taints that Slipway has set, so that it removes these and nobody else's. */
const MARKS = 'slipway.io/marks';

function liveNodeOf(object: ApiObject): LiveNode {
  const node = nodeSchema.parse(object);
  return {
    name: node.metadata.name,
    addresses: internalAddresses(node),
    ready: isReady(node),
    complaint: node.status.conditions.find(({ type, status }) => type === 'Ready' && status !== 'True')?.message,
    version: node.status.nodeInfo.kubeletVersion.replace(/^v|[-+].*$/g, ''),
    podCidrs: node.spec.podCIDRs,
    cordoned: node.spec.unschedulable,
    cordonedBySlipway: CORDONED_BY in node.metadata.annotations,
  };
}

export async function listNodes(at: Attempt, site: Site): Promise<LiveNode[]> {
  return (await (await apiOf(at, site)).list({ apiVersion: 'v1', kind: 'Node' })).map(liveNodeOf);
}

export async function findNode(api: Kubernetes, name: string): Promise<LiveNode | undefined> {
  const object = await api.get(nodeRef(name));
  return object && liveNodeOf(object);
}

/** `registered` includes the pod range, where the builtin network needs one. `ready` includes the wanted version. */
export async function awaitNode(
  at: Attempt,
  site: Site,
  name: string,
  stage: 'registered' | 'ready',
  seconds: number,
): Promise<void> {
  const { version, network } = site.settings;
  const api = await apiOf(at, site);
  const arrived = async (): Promise<Verdict> => {
    const node = await findNode(api, name);
    const log = "Read the kubelet's log lines";
    if (!node)
      return wait(
        'NodeRegistered',
        `Node ${name} has not registered.`,
        `${log}, and check that the host reaches the endpoint.`,
      );
    if (network === 'builtin' && node.podCidrs.length === 0) {
      const remedy = 'Check that the controller manager runs, and that podSubnet has room for another node.';
      return wait('PodRange', `Node ${name} has no pod range.`, remedy);
    }
    if (stage === 'registered') return GO;
    if (node.version !== version) {
      return wait(
        'NodeVersion',
        `Node ${name} reports ${node.version}, not ${version}.`,
        `${log}, and check artifacts.kubelet.`,
      );
    }
    // Until the user's own pod network is installed, no node can be Ready.
    if (node.ready || (network === 'none' && node.complaint?.includes('NetworkPluginNotReady'))) return GO;
    return wait('NodeReady', `Node ${name} is not Ready: ${node.complaint ?? 'it has not reported'}.`, `${log}.`);
  };
  await until(at, seconds, arrived, () => evidenceOn(api, { kind: 'Node', name }));
}

const taintId = ({ key, effect }: Taint) => `${key}:${effect}`;
const marksSchema = z.object({ labels: z.array(z.string()), taints: z.array(z.string()) });

export function marks(api: Kubernetes, site: Site, node: Node): Resource {
  const wanted = nodeMarks(site.settings, node);
  const owned = { format: 1, labels: Object.keys(wanted.labels).sort(), taints: wanted.taints.map(taintId).sort() };

  async function compare() {
    const object = await api.get(nodeRef(node.name));
    if (!object) return undefined;
    const { metadata, spec } = nodeSchema.parse(object);
    const before = marksSchema.parse(JSON.parse(metadata.annotations[MARKS] ?? JSON.stringify(owned)));
    const dropped = before.labels.filter((key) => key in metadata.labels && !(key in wanted.labels));
    const unset = (found: Record<string, string>, all: Record<string, string>) =>
      Object.entries(all).filter(([key, value]) => found[key] !== value);
    const labels = unset(metadata.labels, wanted.labels);
    const annotations = unset(metadata.annotations, { ...wanted.annotations, [MARKS]: canonical(owned) });
    const same = (a: Taint, b: Taint) => taintId(a) === taintId(b) && (a.value ?? '') === (b.value ?? '');
    const stale = spec.taints.filter(
      (taint) =>
        [...before.taints, ...owned.taints].includes(taintId(taint)) &&
        !wanted.taints.some((each) => same(each, taint)),
    );
    const added = wanted.taints.filter((taint) => !spec.taints.some((each) => same(each, taint)));
    const words = [
      ...labels.map(([key, value]) => `label ${key}=${value}`),
      ...dropped.map((key) => `drop label ${key}`),
      ...stale.map((taint) => `drop taint ${taintId(taint)}`),
      ...added.map((taint) => `taint ${taintId(taint)}`),
      ...(annotations.length > 0 ? [ANNOTATE] : []),
    ];
    const patch = {
      metadata: {
        resourceVersion: metadata.resourceVersion,
        labels: Object.fromEntries([...labels, ...dropped.map((key) => [key, null] as const)]),
        annotations: Object.fromEntries(annotations),
      },
      spec: {
        taints: [...spec.taints.filter((taint) => !stale.includes(taint)), ...added.map((taint) => ({ ...taint }))],
      },
    };
    return words.length > 0 ? { reason: words.join(', '), patch } : undefined;
  }

  return {
    async check() {
      const found = await compare();
      return found ? [{ what: `Node ${node.name}`, reason: found.reason }] : [];
    },
    async apply() {
      const found = await compare();
      if (found) await api.patch(nodeRef(node.name), found.patch);
    },
  };
}

export async function markNode(at: Attempt, site: Site, node: Node): Promise<void> {
  await converge(at, marks(await apiToChange(at, site), site, node));
}

export async function uncordon(at: Attempt, site: Site, name: string): Promise<void> {
  if (await liftCordon(await apiToChange(at, site), name)) at.did(`uncordoned ${name}`);
}

export async function deleteNode(at: Attempt, site: Site, name: string): Promise<void> {
  await (await apiToChange(at, site)).delete(nodeRef(name));
  at.did(`deleted Node ${name}`);
}
