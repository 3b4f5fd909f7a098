// Stock kubeadm builds a cluster, someone edits it by hand, and Slipway takes it over.
import { readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged, assertNodes } from '../harness/health.ts';
import { fileDigest, instances, onEach } from '../harness/hosts.ts';
import { Kubeadm } from '../harness/kubeadm.ts';
import type { Trial } from '../harness/trial.ts';
import { callWebFrom, deployWeb } from '../harness/workload.ts';

const test = chain('adopt', { version: '1.33.4', controlPlane: 3, workers: 2 });
const MANIFEST = '/etc/kubernetes/manifests/kube-apiserver.yaml';
const POLICY = '/etc/kubernetes/pki/audit.yaml';
const EDITS = [
  `s|^    - kube-apiserver$|&\\n    - --audit-policy-file=${POLICY}\\n    - --audit-log-path=/var/log/audit/api.log|`,
  's|--enable-admission-plugins=NodeRestriction|&,PodNodeSelector|',
  's|cpu: 250m|cpu: 200m|',
  's|^    volumeMounts:$|&\\n    - {mountPath: /var/log/audit, name: audit}|',
  's|^  volumes:$|&\\n  - {hostPath: {path: /var/log/audit, type: DirectoryOrCreate}, name: audit}|',
];
const fileOf = ({ lab }: Trial) => join(lab.dir, 'cluster.yaml');

async function edit(trial: Trial, change: (cluster, configuration) => void) {
  const documents = parseAllDocuments(await readFile(fileOf(trial), 'utf8'));
  change(documents[0], documents[1]);
  await writeFile(fileOf(trial), documents.join(''));
}

test('kubeadm builds 3 + 2 with extra flags, and a manifest is edited by hand', async (trial) => {
  const kubeadm = new Kubeadm(trial);
  await kubeadm.install();
  const extraArgs = [{ name: 'event-ttl', value: '2h' }];
  await kubeadm.create({ configuration: { apiServer: { extraArgs, certSANs: ['api.example.test'] } } });
  await trial.kubectl('label', 'node', 'n4', 'tier=web');
  await trial.kubectl('taint', 'node', 'n5', 'spare=yes:PreferNoSchedule');
  await deployWeb(trial.lab);
  const edited = trial.host(2);
  await edited.sh(`echo 'apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]' >${POLICY}`);
  await edited.sh(
    `sed ${EDITS.map((each) => `-e '${each}'`).join(' ')} ${MANIFEST} >/root/edited; mv /root/edited ${MANIFEST}`,
  );
  const runs = `pgrep -f 'audit-log-pat[h]' && curl -qsfk https://${edited.address}:6443/readyz`;
  await eventually(() => edited.sh(runs), { seconds: 120 });
  await eventually(() => assertNodes(trial));
});

test('adopt changes nothing, the plan is empty, and the first apply restarts nothing', async (trial) => {
  const { hosts, operator, lab } = trial;
  const [running, files] = await Promise.all([onEach(hosts, instances), onEach(hosts, fileDigest)]);
  const said = await operator.run(
    'adopt',
    hosts[0].address,
    '--ssh-host-keys',
    'accept-new',
    '--ssh-user',
    'ops',
    '--ssh-key',
    lab.keyFile,
    '--out',
    'cluster.yaml',
  );
  trial.log.say(`${said}\n${await readFile(fileOf(trial), 'utf8')}`);
  expect(said).not.toContain('Unrepresented');
  expect(await readFile(join(lab.dir, 'cluster.files/audit.yaml'), 'utf8')).toContain('kind: Policy');
  await operator.run('plan', '--exit-code');
  const settled = (digests) =>
    Object.values<string[]>(digests).flatMap((lines) =>
      lines.filter((line) => !/^\/var\/lib\/(etcd|kubelet\/pods)/.test(line)),
    );
  expect(settled(await onEach(hosts, fileDigest))).toEqual(settled(files));

  await operator.run('apply', '--yes');
  await operator.run('plan', '--exit-code');
  expect(await operator.run('history')).toContain('adopt');
  expect(await onEach(hosts, instances)).toEqual(running);
});

test('Slipway upgrades it and joins a host, and the edits survive', async (trial) => {
  const newcomer = await trial.lab.addHost();
  trial.workers.push(newcomer);
  trial.version = '1.34.3';
  const own = parseAllDocuments(
    await readFile(await trial.writeFile({ path: join(dirname(fileOf(trial)), 'own.yaml') }), 'utf8'),
  );
  await edit(trial, (cluster, configuration) => {
    cluster.set('artifacts', own[0].get('artifacts'));
    cluster.addIn(['hosts'], { address: newcomer.address, role: 'worker' });
    configuration.set('kubernetesVersion', 'v1.34.3');
  });
  expect(await trial.operator.run('apply', '--yes')).toContain('taken over from its deb package');
  const kubeadm = new Kubeadm(trial);
  await kubeadm.connect(newcomer);
  await kubeadm.route();
  await eventually(() => assertNodes(trial));
  await assertConverged(trial);
  expect((await callWebFrom(trial.lab, newcomer.name)).answer).toMatch(/^web-/);

  const flags = await onEach(trial.controlPlane, (host) => host.sh('pgrep -a kube-apiserver'));
  expect(flags.n2).toContain('--audit-log-path=/var/log/audit/api.log');
  expect(flags.n2).toContain('--enable-admission-plugins=NodeRestriction,PodNodeSelector');
  expect(flags.n1).not.toContain('audit-log-path');
  for (const line of Object.values(flags)) expect(line).toContain('--event-ttl=2h');
  expect(await trial.host(2).sh(`cat ${MANIFEST}`)).toMatch(/cpu: 200m[^]*path: \/var\/log\/audit/);
  expect((await trial.get('node/n4')).metadata.labels.tier).toBe('web');
  expect((await trial.get('node/n5')).spec.taints).toContainEqual(expect.objectContaining({ key: 'spare' }));

  // The package keeps its files, and is no longer what runs.
  const host = trial.host(4);
  expect(await host.sh('dpkg --get-selections kubelet; /usr/bin/kubelet --version')).toMatch(/hold[^]*1\.33\.4/);
  expect(await host.sh('readlink /proc/$(systemctl show --value -p MainPID kubelet)/exe')).toBe(
    '/usr/local/bin/kubelet\n',
  );
});
