// What an ordinary action must not cost: the cluster's services, an approval, or a file of the user's own.
import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged, assertWiped } from '../harness/health.ts';
import { containerIds, onEach, remains } from '../harness/hosts.ts';

const test = chain('safeguards', { version: '1.33.4', controlPlane: 1, workers: 2 });

const OWN = ['/etc/kubernetes/audit-policy.yaml', '/etc/kubernetes/cloud.conf', '/etc/kubernetes/enc/enc.yaml'];
const ENCRYPTION = {
  apiVersion: 'apiserver.config.k8s.io/v1',
  kind: 'EncryptionConfiguration',
  resources: [
    {
      resources: ['secrets'],
      providers: [
        { aescbc: { keys: [{ name: 'own', secret: randomBytes(32).toString('base64') }] } },
        { identity: {} },
      ],
    },
  ],
};
const apiServer = {
  extraArgs: [
    { name: 'audit-policy-file', value: OWN[0] },
    { name: 'audit-log-path', value: '-' },
  ],
  extraVolumes: [
    { name: 'audit', hostPath: OWN[0], mountPath: OWN[0], readOnly: true, pathType: 'File' },
    { name: 'enc', hostPath: '/etc/kubernetes/enc', mountPath: '/enc', readOnly: true },
  ],
};
const patch = [
  { op: 'add', path: '/spec/containers/0/command/-', value: '--encryption-provider-config=/enc/enc.yaml' },
];
const patches = [{ target: 'kube-apiserver', type: 'json', patch }];
const DEAD_WEBHOOK = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  metadata: { name: 'gone' },
  webhooks: [
    {
      name: 'gone.example.com',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: { service: { namespace: 'default', name: 'gone' } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
    },
  ],
};

const state = { worker: {}, rollout: {}, configuration: {} };
function write(trial, change = {}) {
  const { worker, rollout, configuration } = Object.assign(state, change);
  const hosts = trial.hosts.map((host) => ({
    address: host.address,
    ...(trial.workers.includes(host) ? { role: 'worker', ...worker } : { role: 'control-plane', patches }),
  }));
  return trial.writeFile({ cluster: { hosts, rollout }, configuration: { apiServer, ...configuration } });
}
const systemPods = async (trial) =>
  (await trial.get('pods', '-n', 'kube-system', '-l', 'k8s-app')).items.map(({ metadata }) => metadata.name);
const flagsOf = (host) => host.sh('cat /var/lib/kubelet/kubeadm-flags.env');

test('a cluster is built around files of its user', async (trial) => {
  const policy = { apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules: [{ level: 'None' }] };
  await trial
    .host(1)
    .sh(
      `mkdir -p /etc/kubernetes/enc; echo '${JSON.stringify(policy)}' >${OWN[0]}; umask 077; cat >${OWN[2]}`,
      JSON.stringify(ENCRYPTION),
    );
  await onEach(trial.hosts, (host) => host.sh(`mkdir -p /etc/kubernetes; echo '[Global]' >${OWN[1]}`));
  await write(trial);
  await trial.operator.run('apply', '--yes');
  await trial.logIn();
  await trial.kubectl('create', 'secret', 'generic', 'kept', '--from-literal=word=swordfish');
});

test("a worker's CPU policy changes with a drain, and a takeover does not pass its canary", async (trial) => {
  const worker = { kubeletArgs: { 'cpu-manager-policy': 'static', 'reserved-cpus': '0' } };
  await write(trial, { worker, rollout: { canary: 1 } });
  expect(await trial.operator.start('apply', '--yes').exits(6)).toContain('drain');
  expect(await trial.host(2).sh('cat /var/lib/kubelet/cpu_manager_state')).toContain('"policyName":"static"');

  const other = trial.anotherOperator('other');
  expect(await other.start('apply', '--yes', '--take-over').exits(6)).toContain('The canary of the workers');
  expect(await flagsOf(trial.host(3))).not.toContain('static');
  await other.run('approve');
  expect(await flagsOf(trial.host(3))).toContain('static');
  await trial.operator.start('cancel').ended;
  await write(trial, { rollout: {} });
  await assertConverged(trial);
});

test('an upgrade is refused while a dead webhook lets no pod be created', async (trial) => {
  const path = join(trial.lab.dir, 'webhook.json');
  await writeFile(path, JSON.stringify(DEAD_WEBHOOK));
  await trial.kubectl('apply', '-f', path);
  const before = await systemPods(trial);
  trial.version = '1.34.3';
  await write(trial);
  expect(await trial.operator.start('apply', '--yes').exits(2)).toContain('gone.example.com');
  trial.version = '1.33.4';
  await write(trial);
  expect(await trial.operator.start('remove', 'n3', '--yes').exits(3)).toContain('gone.example.com');
  await trial.operator.start('cancel').exits(1);
  expect(await systemPods(trial)).toEqual(before);
  await trial.kubectl('delete', '-f', path);
});

test('the only CoreDNS pod stays until another is Ready', async (trial) => {
  await trial.kubectl('-n', 'kube-system', 'scale', 'deployment/coredns', '--replicas=1');
  const ready = async () =>
    (await trial.get('pods', '-n', 'kube-system', '-l', 'k8s-app=kube-dns')).items.filter(
      ({ metadata, status }) => !metadata.deletionTimestamp && status.containerStatuses?.[0].ready,
    );
  await eventually(async () => expect(await ready()).toHaveLength(1));
  const [{ spec }] = await ready();
  const command = trial.operator.start('maintain', '--run', 'exit 0', '--limit', spec.nodeName, '--yes');
  while (command.running) expect(await ready()).not.toEqual([]);
  await command.exits(0);
  expect((await ready()).map((pod) => pod.spec.nodeName === spec.nodeName)).toEqual([false]);
});

async function stoppedAtTheKubelet(trial, level: string) {
  await write(trial, { configuration: { etcd: { local: { extraArgs: [{ name: 'log-level', value: level }] } } } });
  const command = trial.operator.start('apply', '--yes');
  await trial.host(1).sh('timeout 90 sh -c "while systemctl -q is-active kubelet; do sleep 0.05; done"');
  return command;
}

test('Ctrl-C lets the restart of the only control-plane host finish, and says so', async (trial) => {
  const command = await stoppedAtTheKubelet(trial, 'warn');
  await command.kill('SIGINT');
  expect(await command.exits(130)).toContain('Waiting to finish the restart of etcd on n1');
  expect(await trial.kubectl('get', '--raw', '/readyz')).toBe('ok');
  await trial.operator.run('apply', '--yes');
});

test('a host whose operator dies with the kubelet stopped starts it again by itself', async (trial) => {
  await stoppedAtTheKubelet(trial, 'error');
  await eventually(async () => expect(await containerIds(trial.host(1), 'kube-apiserver')).toEqual([]), {
    everyMs: 50,
  });
  await trial.operator.crash();
  expect(await trial.host(1).sh('systemctl is-active kubelet; true')).toContain('inactive');
  await eventually(() => trial.kubectl('get', '--raw', '/readyz'), { seconds: 120 });
  await trial.operator.run('apply', '--yes');
  await assertConverged(trial);
});

test('the endpoint moves to a name, and still answers at its former address', async (trial) => {
  await onEach(trial.hosts, (host) => host.sh('echo 10.77.0.1 api.example >>/etc/hosts'));
  await write(trial, { configuration: { ...state.configuration, controlPlaneEndpoint: 'api.exampel:6443' } });
  expect(await trial.operator.start('apply', '--yes').exits(2)).toContain('does not lead');
  await write(trial, { configuration: { ...state.configuration, controlPlaneEndpoint: 'api.example:6443' } });
  await trial.operator.run('apply', '--yes');
  expect(await trial.host(3).sh('cat /etc/kubernetes/kubelet.conf')).toContain('https://api.example:6443');
  await assertConverged(trial);
});

test('a restore on a reinstalled host brings back the key that a patch names, and so the Secrets', async (trial) => {
  await trial.operator.run('backup', '--new-key', 'backup.key');
  expect(await trial.operator.run('backup', '--out', 'own.backup', '--key', 'backup.key')).toContain(OWN[2]);
  await trial.host(1).wipe();
  await trial
    .host(1)
    .sh(`echo 10.77.0.1 api.example >>/etc/hosts; mkdir -p /etc/kubernetes; echo '[Global]' >${OWN[1]}`);
  await trial.operator.run('restore', 'own.backup', '--key', 'backup.key', '--yes');
  expect(atob((await trial.get('secret', 'kept')).data.word)).toBe('swordfish');
  expect((await trial.host(1).sh(`stat -c %a ${OWN[2]}`)).trim()).toBe('600');
});

test('a host that answers is not taken for dead, and one that was is wiped when it is back', async (trial) => {
  const host = trial.host(3);
  await host.sh('mv /etc/sudoers.d/ops /etc/ops');
  expect(await trial.operator.start('remove', 'n3', '--yes').exits(2)).toContain('is not dead');
  await host.sh(`mv /etc/ops /etc/sudoers.d/ops; rm ${OWN[1]}`);
  await host.kill();
  expect(await trial.operator.start('remove', 'n3', '--yes').exits(4)).toContain('was not wiped');
  trial.workers = [trial.host(2)];
  await write(trial);
  await host.boot();
  await trial.operator.run('remove', 'n3', '--yes');
  await assertWiped([host]);
});

test("reset keeps the user's files and lists them, and leaves no pod's log", async (trial) => {
  const output = await trial.operator.run('reset', '--yes');
  for (const path of [OWN[0], OWN[1], '/etc/kubernetes/enc']) expect(output).toContain(path);
  expect((await remains(trial.host(1))).sort()).toEqual(OWN);
  expect(await remains(trial.host(2))).toEqual([OWN[1]]);
  expect(await trial.host(1).sh('find /var/log -path "/var/log/pods/*"')).toBe('');
});
