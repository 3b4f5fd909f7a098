// What in the API still depends on the keys that a rotation is about to retire, and restarting the pods among it.
import { createHash, createPublicKey } from 'node:crypto';
import { z } from 'zod';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { isReady, podSchema, type PodView } from '../../access/kubernetes/objects.ts';
import { count } from '../../cluster/lists.ts';
import { GO } from '../../cluster/problem.ts';
import { certificatesIn, commandFor } from '../../cluster/rotation.ts';
import type { Site } from '../../cluster/site.ts';
import { listOf } from '../../cluster/words.ts';
import { hashOfCa } from '../../render/pki/x509.ts';
import { hasten } from '../addons/system-pods.ts';
import { assertPodsCanBeCreated } from '../control-plane/pod-creation.ts';
import { listNodes } from '../node/nodes.ts';
import { deleteGrants, listGrants } from '../pki/grants.ts';
import { requireKeyring } from '../pki/keyring.ts';
import { type Attempt, soak, until, wait } from '../runtime/attempt.ts';
import { apiOf, apiToChange } from '../runtime/clients.ts';

const CONFIG_MAPS = { apiVersion: 'v1', kind: 'ConfigMap' };
const PODS = { apiVersion: 'v1', kind: 'Pod' };
const OWN_APPS = ['kube-proxy', 'kube-dns'];
/** A creation time is rounded to the second, so no pod is restarted within that of the mark. */
const MARK_POLLS = 4;

/** Created when new pods get the new keys. Its creation time and theirs then come from the same clocks. */
const markOf = ({ rotation }: Site) => ({
  ...CONFIG_MAPS,
  namespace: 'kube-system',
  name: `slipway-rotation-${rotation?.id ?? ''}`,
});

const createdAt = ({ metadata }: ApiObject) => Date.parse(z.string().parse(metadata.creationTimestamp));
const dataOf = (object?: ApiObject) => z.record(z.string(), z.string()).default({}).parse(object?.data);
const titleOf = ({ metadata }: ApiObject | PodView) => `${metadata.namespace ?? ''}/${metadata.name}`;

/** Waits until every namespace gives the new CA to its pods, and marks that moment. */
export async function markPublished(at: Attempt, site: Site): Promise<void> {
  const api = await apiToChange(at, site);
  if (await api.get(markOf(site))) return;
  const next = site.rotation?.ca?.next.trim() ?? '';
  await until(at, site.settings.timeouts.controlPlaneComponentHealthCheck, async () => {
    const roots = await api.list(CONFIG_MAPS, { fields: 'metadata.name=kube-root-ca.crt' });
    const lacking = roots.filter((root) => !dataOf(root)['ca.crt']?.includes(next)).map(titleOf);
    if (lacking.length === 0) return GO;
    const remedy = "Check that the controller manager runs, and that its --root-ca-file is the cluster's ca.crt.";
    return wait('RootCa', `The new CA has not reached ${listOf(lacking)}.`, remedy);
  });
  const { apiVersion, kind, ...metadata } = markOf(site);
  await api.apply({ apiVersion, kind, metadata });
  await soak(at, MARK_POLLS, 'the control plane');
}

const volumesSchema = z.object({
  spec: z.object({ volumes: z.array(z.object({ projected: z.json().optional() })).default([]) }),
});

/** Those that run, were given the cluster's CA or a token, and are older than the mark. */
async function formerPods(api: Kubernetes, site: Site): Promise<PodView[]> {
  const mark = await api.get(markOf(site));
  const hasCredentials = (pod: ApiObject) =>
    /serviceAccountToken|kube-root-ca\.crt/.test(JSON.stringify(volumesSchema.parse(pod)));
  return (await api.list(PODS))
    .filter((pod) => hasCredentials(pod) && (!mark || createdAt(pod) <= createdAt(mark)))
    .map((pod) => podSchema.parse(pod))
    .filter(({ metadata, status }) => status.phase === 'Running' && metadata.deletionTimestamp === undefined);
}

/** A Job's pod would lose its work, and a static pod's mirror would only come back. */
const controllerOf = ({ metadata }: PodView) =>
  metadata.ownerReferences.find(({ controller, kind }) => controller && kind !== 'Job' && kind !== 'Node');

const isOwn = ({ metadata }: PodView) =>
  metadata.namespace === 'kube-system' && OWN_APPS.includes(metadata.labels['k8s-app'] ?? '');

/** Evicts it within its budget, and waits until its controller has as many Ready pods as before. */
async function restart(at: Attempt, api: Kubernetes, pod: PodView, seconds: number): Promise<void> {
  const { namespace, name, uid, labels } = pod.metadata;
  const owner = controllerOf(pod);
  // Its siblings, without the labels that tell one pod or revision from another.
  const shared = Object.entries(labels).filter(([key]) => !/hash$|pod-name$|pod-index$|generation$/.test(key));
  const selector = { labels: shared.map((label) => label.join('=')).join() || undefined };
  const siblings = async () =>
    (await api.list({ ...PODS, namespace }, selector))
      .map((each) => podSchema.parse(each))
      .filter((each) => controllerOf(each)?.kind === owner?.kind && each.metadata.deletionTimestamp === undefined);
  const before = (await siblings()).filter(isReady).length;
  await until(at, seconds, async () => {
    const outcome = await api.evict({ namespace, name, uid });
    const remedy = 'Make room in its disruption budget and retry, or restart it yourself.';
    return outcome.evicted ? GO : wait('PodRestart', `${titleOf(pod)} cannot be evicted: ${outcome.reason}`, remedy);
  });
  at.did(`restarted the pods of ${owner?.kind ?? ''} ${namespace}/${owner?.name ?? ''}`);
  await until(at, seconds, async () => {
    const now = (await siblings()).filter(({ metadata }) => metadata.uid !== uid);
    if (now.filter(isReady).length >= before) return GO;
    if (isOwn(pod))
      for (const each of now) if (each.status.phase === 'Running' && !isReady(each)) await hasten(api, each);
    const remedy = `Look at it with \`slipway describe pod NAME -n ${namespace}\`, then retry.`;
    return wait('PodRestart', `No pod has taken the place of ${titleOf(pod)} and become Ready.`, remedy);
  });
}

/** One at a time, Slipway's own first. Only on these nodes, whose kubelets have the new keys. */
export async function restartFormerPods(
  at: Attempt,
  site: Site,
  { nodes, users, seconds }: { nodes: string[]; users: boolean; seconds: number },
): Promise<void> {
  const api = await apiToChange(at, site);
  const due = (await formerPods(api, site))
    .filter((pod) => controllerOf(pod) && nodes.includes(pod.spec.nodeName ?? '') && (users || isOwn(pod)))
    .sort((a, b) => Number(isOwn(b)) - Number(isOwn(a)));
  if (due.length > 0) await assertPodsCanBeCreated(api);
  for (const pod of due) await restart(at, api, pod, seconds);
}

/** Those whose header does not name the new key, as Kubernetes derives a key's id. */
async function formerTokens(api: Kubernetes, publicKey: string): Promise<string[]> {
  const kid = createHash('sha256')
    .update(createPublicKey(publicKey).export({ type: 'spki', format: 'der' }))
    .digest('base64url');
  const secrets = await api.list(
    { apiVersion: 'v1', kind: 'Secret' },
    { fields: 'type=kubernetes.io/service-account-token' },
  );
  const headerOf = (secret: ApiObject) =>
    Buffer.from(
      Buffer.from(dataOf(secret).token ?? '', 'base64')
        .toString()
        .split('.')[0] ?? '',
      'base64url',
    );
  return secrets.filter((secret) => !headerOf(secret).includes(kid)).map(titleOf);
}

/** Sentences on what would stop working if the former keys were retired now. `members` are the names of Slipway's nodes. */
export async function formerKeysUsers(at: Attempt, site: Site, members: string[]): Promise<string[]> {
  const [api, { account }] = await Promise.all([apiOf(at, site), requireKeyring(at, site)]);
  const { keys = [], ca, expired } = site.rotation ?? {};
  if (!keys.includes('ca') && !account) return [];
  const [pods, tokens, nodes, grants] = await Promise.all([
    formerPods(api, site),
    account && !expired ? formerTokens(api, account.next.cert) : [],
    keys.includes('ca') ? listNodes(at, site) : [],
    keys.includes('ca') ? listGrants(at, site) : [],
  ]);
  const formerGrants = grants.filter((grant) => grant.ca !== hashOfCa(ca?.next ?? '') && grant.expiresAt > Date.now());
  const line = (names: string[], noun: string, words: string) =>
    names.length > 0 ? [`${count(names.length, noun)} (${listOf(names)}) ${words}`] : [];
  const offer = expired
    ? 'Restart them.'
    : `\`${commandFor({ keys })} --restart-pods\` restarts them within their budgets.`;
  const risk = keys.includes('ca') ? 'may trust only the former CA' : 'may have read a token only once';
  return [
    ...line(pods.filter(controllerOf).map(titleOf), 'pod', `${risk}. ${offer}`),
    ...line(
      pods.filter((pod) => !controllerOf(pod)).map(titleOf),
      'pod',
      `that no controller would bring back ${risk}. Let them finish, or create them anew.`,
    ),
    ...line(tokens, 'token Secret', 'will be refused. Create them anew, and hand out the new tokens.'),
    ...line(
      formerGrants.map(({ user, id }) => `${id} of ${user}`),
      'kubeconfig',
      'will be refused. `slipway kubeconfig` now gives one that lasts.',
    ),
    ...line(
      nodes.map(({ name }) => name).filter((name) => !members.includes(name)),
      'node',
      'that Slipway did not join will be cut off. List them in the file, run `slipway apply`, and rotate again.',
    ),
  ];
}

/** The API servers only ever add to the CAs that aggregated servers and the scheduler trust. */
export async function forgetFormerKeys(at: Attempt, site: Site): Promise<void> {
  const [api, { authorities }] = await Promise.all([apiToChange(at, site), requireKeyring(at, site)]);
  const former = certificatesIn(
    Object.values(authorities)
      .map((each) => each.former.cert)
      .join(''),
  );
  const ref = { ...CONFIG_MAPS, namespace: 'kube-system', name: 'extension-apiserver-authentication' };
  const found = await api.get(ref);
  const pruned = Object.entries(dataOf(found)).flatMap(([key, pem]) => {
    const kept = certificatesIn(pem).filter((each) => !former.includes(each));
    return kept.length < certificatesIn(pem).length ? [[key, kept.join('')] as const] : [];
  });
  if (found && pruned.length > 0) {
    await api.patch(ref, {
      metadata: { resourceVersion: found.metadata.resourceVersion },
      data: Object.fromEntries(pruned),
    });
    at.did(`ConfigMap ${titleOf(found)}`);
  }
  const next = authorities.ca && hashOfCa(authorities.ca.next.cert);
  if (next)
    await deleteGrants(
      at,
      site,
      (await listGrants(at, site)).flatMap(({ id, ca }) => (ca === next ? [] : id)),
    );
  await api.delete(markOf(site));
}
