// Audit logging and structured authentication from `files`, under write load; and a plan's rehearsal of drains.
import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect } from 'vitest';
import { parse, stringify } from 'yaml';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { onEach } from '../harness/hosts.ts';
import { assertDataAndQuorum, monitored } from '../harness/monitor.ts';
import { startIssuer } from '../harness/oidc-issuer.ts';
import { deployWeb } from '../harness/workload.ts';

const test = chain('files', { version: '1.33.4', controlPlane: 3, workers: 1 });
const [POLICY, AUTHENTICATION] = ['/etc/kubernetes/policy/audit.yaml', '/etc/kubernetes/policy/authentication.yaml'];
const [LOG, NOTE] = ['/var/log/kubernetes/audit.log', '/etc/site/note'];
let issuer;
afterAll(() => issuer?.stop());

const policyFor = (resource: string, level = 'Metadata') =>
  stringify({
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    rules: [{ level, resources: [{ resources: [resource] }] }],
  });
const put = (trial, name: string, text: string) => writeFile(join(trial.lab.dir, name), text);
const policies = async (trial) => Object.values(await onEach(trial.controlPlane, (host) => host.sh(`cat ${POLICY}`)));
const everywhere = (text: string) => Array(3).fill(expect.stringContaining(text));
const underLoad = async (trial, work) => assertDataAndQuorum(await monitored(trial, work));

function writeWithFiles(trial, sources = true) {
  const flags = { 'audit-policy-file': POLICY, 'audit-log-path': LOG, 'authentication-config': AUTHENTICATION };
  const apiServer = {
    extraArgs: Object.entries(flags).map(([name, value]) => ({ name, value })),
    extraVolumes: [
      { name: 'log', hostPath: '/var/log/kubernetes', mountPath: '/var/log/kubernetes', pathType: 'DirectoryOrCreate' },
    ],
  };
  const files = [
    { source: './audit.yaml', path: POLICY, usedBy: ['kube-apiserver'], mode: '0644' },
    { source: { file: './authentication.yaml' }, path: AUTHENTICATION, usedBy: ['kube-apiserver'] },
    { source: './note', path: NOTE, hosts: ['worker'] },
  ];
  return trial.writeFile(sources ? { cluster: { files }, configuration: { apiServer } } : {});
}

async function expectTokenAccepted(trial) {
  const config = parse(await readFile(trial.kubeconfig, 'utf8'));
  config.users[0].user = { token: issuer.token({ aud: 'kubernetes', sub: 'ada' }) };
  await put(trial, 'ada.conf', stringify(config));
  const whoami = () => trial.lab.kubectl(join(trial.lab.dir, 'ada.conf'), 'auth', 'whoami');
  expect(await eventually(whoami)).toContain('oidc:ada');
}

/** Each API server is asked by itself. */
async function expectAudited(trial, resource: string) {
  for (const host of trial.controlPlane) {
    await trial.kubectl(
      `--server=https://${host.address}:6443`,
      'get',
      resource,
      '--field-selector=metadata.name=marker',
    );
    await eventually(async () => expect(await host.sh(`grep marker ${LOG}`)).toContain(`"resource":"${resource}"`));
  }
}

test('audit logging and structured authentication are turned on, and a token of the issuer is accepted', async (trial) => {
  await trial.create();
  [issuer] = await Promise.all([startIssuer(trial), deployWeb(trial.lab)]);
  const jwt = {
    issuer: { url: issuer.url, certificateAuthority: issuer.ca, audiences: ['kubernetes'] },
    claimMappings: { username: { claim: 'sub', prefix: 'oidc:' } },
  };
  const head = { apiVersion: 'apiserver.config.k8s.io/v1beta1', kind: 'AuthenticationConfiguration' };
  await put(trial, 'authentication.yaml', stringify({ ...head, jwt: [jwt] }));
  await put(trial, 'audit.yaml', policyFor('podtemplates'));
  await put(trial, 'note', 'rack 7\n');
  await writeWithFiles(trial);
  await underLoad(trial, async () => {
    const output = await trial.operator.run('apply', '--yes');
    expect(output).toContain('podtemplates');
    expect(output).not.toContain('claimMappings');
  });
  await expectTokenAccepted(trial);
  await expectAudited(trial, 'podtemplates');
  await trial.operator.run('plan', '--exit-code');
});

test("a change to the policy's text alone is planned, and takes effect", async (trial) => {
  await put(trial, 'audit.yaml', policyFor('limitranges'));
  expect(await trial.operator.run('plan', '-o', 'markdown')).toMatch(/^- +- podtemplates\n\+ +- limitranges$/m);
  await underLoad(trial, () => trial.operator.run('apply', '--yes'));
  await expectAudited(trial, 'limitranges');
});

test('a broken policy harms one host, and is put back', async (trial) => {
  const started = () => onEach(trial.controlPlane, (host) => host.sh('pgrep -x kube-apiserver'));
  const before = await started();
  await put(trial, 'audit.yaml', policyFor('limitranges', 'Everything'));
  await underLoad(trial, async () => {
    expect(await trial.operator.start('apply', '--yes').exits(3)).toMatch(/put back as it was, and is healthy/);
    await trial.operator.start('cancel').exits(1);
  });
  const after = await started();
  expect(Object.keys(after).filter((name) => after[name] !== before[name])).toEqual(['n1']);
  expect(await policies(trial)).toEqual(everywhere('level: Metadata'));
  await put(trial, 'audit.yaml', policyFor('limitranges'));
  await trial.operator.run('plan', '--exit-code');
});

test('a hand edit shows as drift', async (trial) => {
  await trial.host(2).sh(`sed -i s/Metadata/None/ ${POLICY}`);
  expect(await trial.operator.start('plan', '--exit-code').exits(4)).toMatch(
    /n2[^]*audit.yaml: differs[^]*- +- level: None/,
  );
  await trial.operator.run('apply', '--yes');
  expect(await policies(trial)).toEqual(everywhere('level: Metadata'));
});

test('a plan names the budget that would block a drain, and changes nothing', async (trial) => {
  await trial.kubectl('create', 'poddisruptionbudget', 'strict', '--selector=app=held', '--min-available=1');
  await trial.kubectl('run', 'held', '--labels=app=held', '--image=busybox:lab', '--', 'sleep', '3600');
  await trial.kubectl(
    'wait',
    '--for=jsonpath={.status.currentHealthy}=1',
    'poddisruptionbudget/strict',
    '--timeout=90s',
  );
  trial.version = '1.34.3';
  await writeWithFiles(trial);
  const plan = await trial.operator.run('plan');
  expect(plan).toContain(
    'The drain of n4 would park: the disruption budget default/strict allows no eviction (1 healthy, 1 needed)',
  );
  expect(plan).toContain('pods that no controller would replace (default/held)');
  expect((await trial.get('nodes')).items.filter((node) => node.spec.unschedulable)).toEqual([]);
  await trial.kubectl('delete', 'pod/held', 'poddisruptionbudget/strict', '--wait=false');
  trial.version = '1.33.4';
  await writeWithFiles(trial);
});

test('the cluster is restored onto wiped hosts from its backup alone, with the files in place', async (trial) => {
  const { operator, lab } = trial;
  await operator.run('backup', '--new-key', 'backup.key');
  await operator.run('backup', '--out', 'lab.backup', '--key', 'backup.key');
  await onEach(trial.hosts, (host) =>
    host.wipe().then(() => host.sh(`rm -f ${POLICY} ${AUTHENTICATION} ${NOTE} ${LOG}`)),
  );
  for (const name of ['audit.yaml', 'authentication.yaml', 'note']) await rm(join(lab.dir, name));
  await writeWithFiles(trial, false);
  await operator.run('restore', 'lab.backup', '--key', 'backup.key', '--yes');
  expect(await policies(trial)).toEqual(everywhere('limitranges'));
  expect(await trial.host(4).sh(`cat ${NOTE}`)).toContain('rack 7');
  await expectTokenAccepted(trial);
  await expectAudited(trial, 'limitranges');
});
