// What an ordinary command must not cost: an approval, a file, a pod's data, or the safety of a default.
import { describe, expect, test } from 'vitest';
import { CLUSTER_RECORD, KUBELET_DIR } from '../../cluster/paths.ts';
import { statusOf } from '../../inspect/status.ts';
import { transient } from '../fakes/etcd.ts';
import { CA } from '../fakes/machine.ts';
import { backUp, file, forgiveTheStop, keyFile, wipe } from './backups.ts';
import {
  addressOf,
  CONTROL_PLANE,
  expectNoWork,
  expectState,
  office,
  problemsOf,
  refusalOf,
  running,
  setting,
} from './rig.ts';

const SMALL = { hosts: ['cp1', 'w1'] };

describe('an approval that is owed', () => {
  const kubeletArgs = { v: '2' };
  const careful = {
    ...file,
    entries: { w1: { kubeletArgs }, w2: { kubeletArgs } },
    cluster: { rollout: { canary: 1 } },
  };

  test.each([
    ['a takeover', (other) => other.apply(careful, { takeOver: true })],
    ['a file without the canary', (other) => other.apply({ ...careful, cluster: {} }, { takeOver: true })],
  ])('outlives %s', async (_, takeOver) => {
    const { world, operator } = await running(file);
    expectState(await operator.apply(careful), 'waiting');
    const other = office.operator(world, { ownServer: true });
    expect(expectState(await takeOver(other), 'waiting').waiting.reason).toContain('(w1)');
    expect(world.restarts).toEqual(['w1 kubelet']);
    expectState(await other.steer('approve'), 'done');
    expect(world.machine('cp1').disk.text(CLUSTER_RECORD)).not.toContain('unapproved');
  });

  test('ends when the change is taken back', async () => {
    const { world, operator } = await running(file);
    expectState(await operator.apply(careful), 'waiting');
    expectState(await operator.apply({ ...file, cluster: careful.cluster }), 'done');
    expect(world.machine('cp1').disk.text(CLUSTER_RECORD)).not.toContain('unapproved');
  });

  test('holds off a command of another kind, unless a person was told and has agreed', async () => {
    const { operator } = await running(file);
    const { id } = expectState(await operator.apply(careful), 'waiting');
    const problems = await refusalOf(operator, () => operator.renew(careful), 'held');
    expect(problems).toMatchObject([
      { reason: expect.stringContaining('The canary'), remedy: expect.stringContaining('--take-over') },
    ]);

    const proposal = await (await operator.open(careful)).propose({ command: 'renew' });
    expect(await proposal.replaces()).toMatchObject({ id, state: 'waiting' });
    expect(await proposal.start({ confirmation: 'prompt' })).toMatchObject({ superseded: id });
    expectState(await operator.follow(), 'done');
  });
});

describe("the user's own files", () => {
  const OWN = [
    '/etc/kubernetes/cloud.conf',
    '/etc/kubernetes/enc',
    '/etc/kubernetes/pki/oidc-ca.crt',
    `${KUBELET_DIR}/config.json`,
  ];

  test('stay after a reset, which lists them', async () => {
    const { world, operator } = await running(SMALL);
    const { disk } = world.machine('cp1');
    const paths = OWN.map((path) => path.replace(/enc$/, 'enc/enc.yaml'));
    for (const path of [...paths, '/var/log/pods/a/0.log', '/etc/slipway-worker/worker.json']) disk.write(path, 'mine');
    const { warnings } = expectState(await operator.reset(SMALL), 'done');
    expect(warnings).toMatchObject([{ host: addressOf('cp1'), reason: expect.stringContaining(OWN.join(', ')) }]);
    const left = disk.files().filter((path) => !path.startsWith('/var/lib/slipway/'));
    expect(left.sort()).toEqual(paths);
  });

  test('that a patch names are in a backup, with those that they name, and come back on a new host', async () => {
    const files = {
      '/etc/kubernetes/own/admission.yaml': 'plugins: [{path: inner.bin}]',
      '/etc/kubernetes/own/inner.bin': Buffer.of(0, 255, 254),
    };
    const patch = [
      { op: 'add', path: '/spec/containers/0/command/-', value: '--admission-control-config-file=/own/admission.yaml' },
    ];
    const patched = {
      hosts: ['cp1'],
      entries: { cp1: { patches: [{ target: 'kube-apiserver', type: 'json', patch }] } },
      configuration: {
        apiServer: { extraVolumes: [{ name: 'own', hostPath: '/etc/kubernetes/own', mountPath: '/own' }] },
      },
    };
    const { world, operator } = setting();
    for (const [path, content] of Object.entries(files)) world.machine('cp1').disk.write(path, content, 0o600);
    expectState(await operator.apply(patched), 'done');
    const report = await backUp({ open: () => operator.open(patched) });
    expect(report.files).toEqual(Object.keys(files));

    wipe(world, 'cp1');
    expectState(await operator.restore(patched, { path: report.path, keyFile }), 'done');
    forgiveTheStop(world);
    for (const [path, content] of Object.entries(files))
      expect(world.machine('cp1').disk.file(path)).toMatchObject({ bytes: Buffer.from(content), mode: 0o600 });

    world.machine('cp1').disk.remove('/etc/kubernetes/own');
    expect(await refusalOf(operator, () => backUp({ open: () => operator.open(patched) }))).toMatchObject([
      { name: 'FileMissing' },
    ]);
  });
});

describe('a removal', () => {
  test('keeps the emptyDir data of a host whose kubelet is stopped', async () => {
    const { world, operator } = await running(SMALL);
    const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'cache', controller: true }];
    const spec = { nodeName: 'w1', volumes: [{ name: 'data', emptyDir: {} }] };
    world.store.apply({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { namespace: 'shop', name: 'cache-0', ownerReferences },
      spec,
    });
    world.machine('w1').stop('kubelet.service');
    world.settle();
    expect(problemsOf(expectState(await operator.remove(SMALL, 'w1'), 'parked'))[0].reason).toContain('shop/cache-0');
    expect(world.events.filter(({ did }) => did === 'wipe')).toEqual([]);
  });

  test('is refused for a host whose login fails while it runs', async () => {
    const { operator } = await running(file);
    const reach = operator.line.host;
    const silent = () => Promise.reject(transient('SshUnreachable', 'The login failed.'));
    operator.line.host = (contact) =>
      contact.address === addressOf('cp3') ? { ...reach(contact), facts: silent } : reach(contact);
    expect((await refusalOf(operator, () => operator.remove(file, 'cp3')))[0].name).toBe('HostAlive');
  });

  test('of a dead host is incomplete, and the next wipes it once it is back', async () => {
    const { world, operator } = await running(file);
    const without = { hosts: file.hosts.filter((host) => host !== 'cp3') };
    world.machine('cp3').powerOff();
    expectState(await operator.remove(without, 'cp3'), 'incomplete');
    await expectNoWork(operator, without);
    expect((await refusalOf(operator, () => operator.remove(without, 'cp3')))[0].name).toBe('DeadHost');

    world.machine('cp3').reboot();
    expectState(await operator.remove(without, 'cp3'), 'done');
    expect(world.machine('cp3').disk.file(CA)).toBeUndefined();
    expect((await refusalOf(operator, () => operator.remove(without, 'cp3')))[0].name).toBe('UnknownHost');
  });
});

describe('by default', () => {
  const writesEncrypted = (world) => world.machine(CONTROL_PLANE[0]).pods.serving('kube-apiserver').encryption?.writes;

  test('a new cluster encrypts its Secrets, and one that does not is left as it is', async () => {
    expect(writesEncrypted((await running(SMALL)).world)).toBe(true);
    const { world, operator } = await running({ ...SMALL, cluster: { encryptSecrets: false } });
    await expectNoWork(operator, SMALL);
    expectState(await operator.renew(SMALL), 'done');
    expect(writesEncrypted(world)).toBeUndefined();
  });

  test('the API is told to refuse NetworkPolicies, and status names those that exist', async () => {
    const { world, operator } = await running(SMALL);
    const findings = async (each) => (await statusOf(await operator.open(each))).findings;
    world.store.apply({
      apiVersion: 'networking.k8s.io/v1',
      kind: 'NetworkPolicy',
      metadata: { namespace: 'shop', name: 'deny-all' },
    });
    expect(world.store.list('ValidatingAdmissionPolicyBinding')).toHaveLength(1);
    expect(await findings(SMALL)).toMatchObject([
      { severity: 'warning', reason: expect.stringContaining('shop/deny-all') },
    ]);

    const ignoring = { ...SMALL, cluster: { networkPolicies: 'ignore' } };
    expectState(await operator.apply(ignoring), 'done');
    expect([world.store.list('ValidatingAdmissionPolicyBinding'), await findings(ignoring)]).toEqual([[], []]);
  });
});
