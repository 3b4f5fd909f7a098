// `describe` beside kubectl, and tokens beside kubeadm, on one real API server with the real bootstrap signer.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { hostOver } from '../../access/host/connect.ts';
import { localTransport } from '../../access/host/local.ts';
import { drainOnce } from '../../access/kubernetes/drain.ts';
import { drainEvidence } from '../../activities/describe/evidence.ts';
import { reader } from '../../activities/runtime/run.ts';
import { secretRef } from '../../activities/tokens/secret.ts';
import { generateToken, joinCommand } from '../../client/tokens.ts';
import { idOf, NODE_GROUP, termsOf } from '../../cluster/tokens.ts';
import { descriptionLines } from '../../inspect/describe/description.ts';
import { subjectOf } from '../../inspect/describe/kinds.ts';
import { bootstrapObjects } from '../../render/rbac.ts';
import { configObjects } from '../../render/upload-config.ts';
import { settingsWith } from '../fixtures/render.ts';
import { eventually } from '../harness/eventually.ts';
import { command } from '../lab/process.ts';
import { kubernetesBin } from '../lab/tools.ts';
import { type ControlPlane, daemon, startControlPlane } from './control-plane.ts';
import { BUDGETS, eventOn, OBJECTS } from './describe-objects.ts';

const host = hostOver(localTransport());
const read = reader({ host: () => host, cache: '/nonexistent', pollMs: 20 });
let plane: ControlPlane, site, contact, bin: string, kubeconfig: string;

async function listFile(items: object[]): Promise<string> {
  const path = join(plane.pki.dir, 'objects.json');
  await writeFile(path, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  return `--filename=${path}`;
}

beforeAll(async () => {
  [plane, bin] = await Promise.all([startControlPlane(), kubernetesBin('1.34.3')]);
  const settings = settingsWith('1.34.3', { certificatesDir: plane.pki.dir }, { timeouts: { tlsBootstrap: 0 } });
  site = { settings, endpoint: { host: '127.0.0.1', port: plane.port }, controlPlane: [], ca: plane.credentials.ca };
  contact = { address: '127.0.0.1', bindPort: plane.port };
  kubeconfig = await plane.writeKubeconfig();
});
afterAll(() => Promise.all([plane?.stop(), host.close()]));

/** The values of every `LABEL:` line, in order, with those that go on below it. Both programs' text is read by this. */
function said(text: string, label: string): string[] {
  const lines = text.split('\n');
  return lines.flatMap((line, index) => {
    const [head] = new RegExp(`^ *${label}: +(?=\\S)`).exec(line) ?? [];
    if (!head) return [];
    const end = lines.findIndex((next, at) => at > index && next.search(/\S/) !== head.length);
    return lines
      .slice(index, end < 0 ? undefined : end)
      .map((each) => each.trimEnd().slice(head.length).replace(/ +/g, ' '));
  });
}

describe('describe', () => {
  const ours = async (kind: string, name: string) => {
    const { description } = await read(contact, 'describeObject', site, subjectOf([kind, name], 'shop'));
    return descriptionLines(description, Date.now()).join('\n');
  };
  const theirs = (kind: string, name: string) => plane.kubectl('describe', '--namespace=shop', kind, name);
  const both = (kind: string, name: string) => Promise.all([ours(kind, name), theirs(kind, name)]);
  const live = async (kind: string, name: string, namespace?: string) =>
    (await plane.api.get({ apiVersion: 'v1', kind, name, namespace })).metadata;

  /** A label that kubectl does not print is a failure, so that no comparison is of nothing. */
  function expectSame([mine, kubectl]: string[], labels: string[], tidy = (value: string) => value) {
    const facts = (text: string) => Object.fromEntries(labels.map((label) => [label, said(text, label).map(tidy)]));
    expect(Object.values(facts(kubectl)), kubectl).not.toContainEqual([]);
    expect(facts(mine)).toEqual(facts(kubectl));
  }

  beforeAll(async () => {
    const send = async (items: object[], ...words: string[]) =>
      plane.kubectl(...words, '--validate=false', await listFile(items));
    // Admission learns of a priority class through a watch, so a pod may be refused just after it is made.
    await send(
      OBJECTS.filter(({ kind }) => kind !== 'Pod'),
      'create',
    );
    for (const pod of OBJECTS.filter(({ kind }) => kind === 'Pod'))
      await eventually(() => send([pod], 'create'), { seconds: 10, everyMs: 50 });
    await send(
      OBJECTS.filter((each) => 'status' in each),
      'replace',
      '--subresource=status',
    );
    const pod = await live('Pod', 'db-0', 'shop');
    const events = [
      eventOn('Pod', pod, 'Unhealthy', { lastTimestamp: '2025-03-02T10:00:00Z' }),
      eventOn('Pod', pod, 'Zapped'),
      eventOn('Pod', { ...pod, uid: 'an-earlier-pod' }, 'Forgotten'),
      eventOn('Node', { name: 'n1', uid: 'n1' }, 'Rebooted'),
      eventOn('PersistentVolume', await live('PersistentVolume', 'rbd'), 'VolumeFailedDelete'),
    ];
    for (const event of events) await plane.api.apply(event);
    await plane.kubectl('delete', '--wait=false', '--namespace=shop', 'pv/rbd', 'pvc/data');
  });

  const eventsIn = (text: string) =>
    [...text.matchAll(/^ +(Warning|Normal) +(\w+) .*\(x(\d+).*\) +(\w+) +(.*)$/gm)].map((match) => match.slice(1));

  test('a node has the roles, taints, provider, conditions, versions and events that kubectl gives', async () => {
    const texts = await both('node', 'n1');
    expectSame(texts, ['Roles', 'Taints', 'Unschedulable', 'ProviderID', 'PodCIDRs', 'InternalIP', 'Labels']);
    expectSame(texts, ['Kubelet Version', 'Kube-Proxy Version', 'Container Runtime Version', 'Kernel Version']);
    const rows = [...texts[1].matchAll(/^ +(\w+) +(True|False) +.*?[+-]\d{4} +(.*?[+-]\d{4}) +(\w+) +(.*)$/gm)];
    expect(rows).toHaveLength(2);
    for (const [, type, status, changed, reason, message] of rows) {
      const since = new Date(changed).toISOString().replace('.000', '');
      expect(said(texts[0], type)).toEqual([`${status} ${reason} since ${since} (${message.trim()})`]);
    }
    expect(eventsIn(texts[1])).toHaveLength(1);
    expect(eventsIn(texts[0])).toEqual(eventsIn(texts[1]));
    expectSame(await both('no', 'bare'), ['Roles', 'Taints', 'Unschedulable']);
  });

  test("a pod has kubectl's priority, controller, container states and events, but not an earlier pod's", async () => {
    const texts = await both('pod', 'db-0');
    expectSame(texts, ['Priority', 'Priority Class Name', 'Controlled By', 'Status', 'QoS Class', 'Tolerations']);
    expectSame(texts, ['State', 'Last State', 'Reason', 'Exit Code', 'Ready', 'Restart Count', 'ClaimName']);
    expect(eventsIn(texts[1])).toHaveLength(2);
    expect(eventsIn(texts[0])).toEqual(eventsIn(texts[1]));
  });

  // `kubectl describe pod` shows neither, so its other commands are the reference.
  test("a pod's privilege escalation and Pod Security level are those of its spec and its namespace", async () => {
    const [mine, namespace] = await Promise.all([ours('po', 'db-0'), theirs('namespace', 'shop')]);
    expect(said(mine, 'Privilege Escalation')).toEqual(['true (privileged)', 'false', 'true (not set)']);
    const levels = said(namespace, 'Labels').flatMap((label) => label.split('pod-security.kubernetes.io/').slice(1));
    expect(said(mine, 'Pod Security').sort()).toEqual(levels);
  });

  test('budgets have the terms that kubectl gives, and cover the pods that their selectors list', async () => {
    const texts = (await plane.kubectl('describe', '--namespace=shop', 'pdb')).split(/^(?=Name:)/m);
    expect(texts).toHaveLength(BUDGETS.length);
    const covering = { 'db-0': [], loose: [] };
    for (const kubectl of texts) {
      const [[name], [selector]] = [said(kubectl, 'Name'), said(kubectl, 'Selector')];
      const amount = name === 'all' ? 'Max unavailable' : 'Min available';
      const mine = await ours('pdb', name);
      expectSame([mine, kubectl], [amount, 'Selector', 'Allowed disruptions', 'Current', 'Desired', 'Total']);
      const labels = { '<unset>': 'no-such-label', '<none>': '' }[selector] ?? selector;
      const pods = { apiVersion: 'v1', kind: 'Pod', namespace: 'shop' };
      const listed = await plane.api.list(pods, { labels });
      for (const { metadata } of listed) covering[metadata.name].push(name);
    }
    expect(covering['db-0']).toEqual(['all', 'quorum', 'tiered']);
    for (const [pod, budgets] of Object.entries(covering)) {
      expect(said(await ours('pod', pod), 'Disruption Budgets').map((line) => line.split(' ')[0])).toEqual(budgets);
    }
  });

  test.each([
    ['pv', 'PersistentVolume', 'rbd', ['Claim', 'Reclaim Policy']],
    ['pvc', 'PersistentVolumeClaim', 'data', ['Volume', 'Used By']],
  ])('a deleted %s is Terminating since its deletion, with its finalizers', async (word, kind, name, labels) => {
    const [mine, kubectl] = await both(word, name);
    expectSame([mine, kubectl], [...labels, 'Capacity', 'Access Modes', 'VolumeMode']);
    expectSame([mine, kubectl], ['Status'], (value) => value.replace(/lasts \w+/, 'lasts a while'));
    expect(said(mine, 'Terminating Since')).toEqual([(await live(kind, name, 'shop')).deletionTimestamp]);
    expect([`[${said(mine, 'Finalizers').join(' ')}]`]).toEqual(said(kubectl, 'Finalizers'));
    expect(eventsIn(mine)).toEqual(eventsIn(kubectl));
    expect([said(mine, 'SecretNamespace'), said(mine, 'SecretName')]).toEqual([['vault'], ['storage-login']]);
  });

  test("a volume's source has kubectl's type, and its secret's name and namespace", async () => {
    const texts = (await plane.kubectl('describe', 'pv')).split(/^(?=Name:)/m);
    expect(texts).toHaveLength(6);
    const own = { nfs: ['Server', 'Path'], csi: ['Driver', 'VolumeHandle'], azure: ['SecretName', 'SecretNamespace'] };
    for (const kubectl of texts) {
      const [name] = said(kubectl, 'Name');
      const mine = await ours('persistentvolumes', name);
      expectSame([mine, kubectl], ['Type', ...(own[name] ?? [])], (value) => value.replace(/ \(.*/, ''));
      if (name in own) continue;
      const reference = `{Name:${said(mine, 'SecretName')},Namespace:${said(mine, 'SecretNamespace')},}`;
      expect(said(kubectl, 'SecretRef')).toEqual([`&SecretReference${reference}`]);
    }
    // kubectl leaves out the secrets of a CSI volume.
    expect(await ours('pv', 'csi')).toMatch(
      /NodeStageSecretRef:\s+SecretName: +storage-login\s+SecretNamespace: +vault/,
    );
  });

  test("a network policy has kubectl's types, and its rules in the same order", async () => {
    const rules = (text: string) =>
      [...text.matchAll(/^ +(To Port|To Port Range|From|To|\w+Selector|CIDR|Except): *([^(\n]*)/gm)].map(
        ([, label, value]) => `${label} ${value}`.trim(),
      );
    const [mine, kubectl] = await both('netpol', 'rules');
    expectSame([mine, kubectl], ['Policy Types', 'PodSelector', 'CIDR', 'Except']);
    expect(rules(mine)).toEqual(rules(kubectl).slice(1));
    const closed = await both('networkpolicies.networking.k8s.io', 'closed');
    expectSame(closed, ['Policy Types']);
    expect(closed[1]).toMatch(/isolated for ingress[^]*Not affecting egress/);
    expect([said(closed[0], 'Ingress'), said(closed[0], 'Egress')]).toEqual([['nothing is allowed'], ['not affected']]);
  });

  test("a service has kubectl's named and numeric target ports, and endpoints", async () => {
    const texts = await both('svc', 'db');
    expectSame(texts, ['Type', 'Selector', 'IP', 'Port', 'TargetPort', 'NodePort', 'Endpoints']);
    expect(said(texts[0], 'TargetPort')).toEqual(['postgres/TCP', '9187/UDP']);
  });

  test("a service account has kubectl's secrets, and says which are missing", async () => {
    const texts = await both('sa', 'db');
    expectSame(texts, ['Name', 'Namespace', 'Image pull secrets', 'Mountable secrets', 'Tokens']);
    expect(texts[0]).not.toContain('open-sesame');
  });

  test("an object's text can neither steer the terminal nor forge a line, and its environment is not shown", async () => {
    const answer = await read(contact, 'describeObject', site, subjectOf(['pod/loose'], 'shop'));
    expect(JSON.stringify(answer)).not.toMatch(/[\p{Cc}\p{Bidi_Control}]|open-sesame/u);
    const mine = await ours('pod', 'loose');
    expect(said(mine, 'Annotations')).toEqual(['note=a\\u001b[2Jb\\u009b31m Priority: 1\\u202e']);
  });

  test('an object in another namespace is not found, and that namespace is named', async () => {
    expect(await read(contact, 'describeObject', site, subjectOf(['pod', 'db-0']))).toEqual({ elsewhere: ['shop'] });
  });

  test('a node that does not become Ready is described in the evidence', async () => {
    const { problems } = await read(contact, 'awaitNode', site, 'n1', 'ready', 0).catch((error) => error);
    expect(problems[0].evidence.join('\n')).toMatch(
      /^slipway describe node n1\n[^]*DiskPressure: +True Full[^]*Warning +Rebooted/,
    );
  });

  test('a drain that a budget blocks describes the pod and its budgets, up to a limit', async () => {
    const policy = { timeoutSeconds: 0, emptyDir: 'delete', barePods: 'delete', daemonSets: 'ignore' };
    expect(await drainOnce(plane.api, 'n1', policy)).toMatchObject({ verdict: 'wait' });
    const evidence = await drainEvidence(plane.api, 'n1', policy);
    expect(evidence.filter((line) => !line.startsWith(' '))).toEqual([
      'slipway describe pod db-0 -n shop',
      'slipway describe poddisruptionbudget quorum -n shop',
      'slipway describe poddisruptionbudget tiered -n shop',
    ]);
    expect(evidence.join('\n')).toMatch(/StatefulSet\/db[^]*CrashLoopBackOff[^]*Allowed disruptions: +0/);
  });
});

describe('tokens', () => {
  const kubeadm = (...args: string[]) =>
    command(join(bin, 'kubeadm'), ['token', ...args, `--kubeconfig=${kubeconfig}`]);
  const faultsOf = async (token: string) => (await read(contact, 'verifyToken', site, token)).problems;
  const namesOf = async (token: string) => (await faultsOf(token)).map(({ name }) => name);
  const passes = (token: string) =>
    eventually(async () => expect(await faultsOf(token)).toEqual([]), { seconds: 30, everyMs: 50 });
  let signer;

  async function create(request = {}, now = Date.now()): Promise<string> {
    const token = generateToken();
    await read(contact, 'createToken', site, { token, ...termsOf(request, now) });
    return token;
  }

  beforeAll(async () => {
    const objects = [...bootstrapObjects(site.endpoint, site.ca), ...configObjects(site.settings)];
    for (const object of objects) await plane.api.apply(object);
    const flags = ['--controllers=bootstrapsigner', '--leader-elect=false', '--secure-port=0'];
    signer = daemon(join(bin, 'kube-controller-manager'), [`--kubeconfig=${kubeconfig}`, ...flags]);
  });
  afterAll(() => signer?.stop());

  test('a Secret and a join command are what kubeadm makes of the same flags, and each lists the other', async () => {
    const groups = [NODE_GROUP, 'system:bootstrappers:rack-4'];
    const [mine, other] = [await create({ ttl: '2h', groups, description: 'rack 4' }), generateToken()];
    const flags = ['--ttl=2h', `--groups=${groups}`, '--description=rack 4', '--print-join-command'];
    expect((await kubeadm('create', other, ...flags)).trim()).toBe(joinCommand(site, other));

    const [a, b] = await Promise.all([mine, other].map((token) => plane.api.get(secretRef(idOf(token)))));
    const differing = Object.keys({ ...a.data, ...b.data }).filter((key) => a.data[key] !== b.data[key]);
    expect([a.type, differing.filter((key) => key !== 'expiration')]).toEqual([b.type, ['token-id', 'token-secret']]);

    const rows = (await kubeadm('list')).trim().split('\n').slice(1);
    const { tokens } = await read(contact, 'listTokens', site);
    expect(tokens.map(({ token }) => token).sort()).toEqual([mine, other].sort());
    expect(rows.map((row) => row.trim().split(/ {2,}/).toSpliced(1, 1))).toEqual(
      tokens.map(({ token, expiresAt }) => {
        const expires = new Date(expiresAt).toISOString().replace('.000', '');
        return [token, expires, 'authentication,signing', 'rack 4', groups.join()];
      }),
    );
    await Promise.all([mine, other].map(passes));
  });

  test('a token that is deleted, expired or mistyped is unknown or expired, and is never quoted', async () => {
    const [kept, deleted, expired] = [await create({ ttl: '0' }), await create(), await create({ ttl: '1s' }, 1e12)];
    await Promise.all([kept, deleted].map(passes));
    await read(contact, 'deleteToken', site, idOf(deleted));
    for (const token of [deleted, expired, `${idOf(kept)}.0123456789abcdef`]) {
      const [{ reason, remedy }] = await faultsOf(token);
      expect(reason).toContain(`Token ${idOf(token)} is unknown or expired`);
      expect(reason + remedy).not.toContain(token.slice(7));
    }
  });

  test('creating a token again changes nothing, and another with its id is refused', async () => {
    const token = await create();
    const before = await plane.api.get(secretRef(idOf(token)));
    await read(contact, 'createToken', site, { token, ...termsOf({}, 0) });
    const rival = { token: `${idOf(token)}.0123456789abcdef`, ...termsOf({}, 0) };
    await expect(read(contact, 'createToken', site, rival)).rejects.toMatchObject({ kind: 'refused' });
    expect(await plane.api.get(secretRef(idOf(token)))).toEqual(before);
  });

  test('a token without a usage, or outside the group that may join, does not pass', async () => {
    expect(await namesOf(await create({ usages: ['signing'] }))).toEqual(['TokenUsages']);
    expect(await namesOf(await create({ usages: ['authentication'] }))).toEqual(['TokenUsages']);
    expect(await namesOf(await create({ groups: ['system:bootstrappers:guests'] }))).toContain('TokenGroups');
  });

  test('a token that the API server rejects does not pass, though its Secret looks right', async () => {
    const token = generateToken();
    await read(contact, 'createToken', site, { token, ...termsOf({}, Date.now()), groups: [NODE_GROUP, 'wheel'] });
    expect(await namesOf(token)).toContain('TokenRejected');
  });

  test('no token passes once cluster-info is unsigned, signed for other content, or gone', async () => {
    const old = await create();
    await passes(old);
    await signer.stop();
    expect(await namesOf(await create())).toEqual(['TokenSignature']);
    const info = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'kube-public', name: 'cluster-info' };
    await plane.api.patch(info, { data: { kubeconfig: 'edited' } });
    expect(await namesOf(old)).toEqual(['TokenSignature']);
    await plane.api.delete(info);
    expect(await namesOf(old)).toEqual(['ClusterInfo']);
  });
});
