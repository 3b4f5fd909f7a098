// What commands say, and exit with, when something is wrong or cannot be seen.
import { temporal } from '@temporalio/proto';
import { existsSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { newBackupKey } from '../../access/crypto/age.ts';
import { proposalOf } from '../../client/proposals.ts';
import { draftRenewal } from '../../planner/renew.ts';
import { ENDPOINT } from '../fakes/world.ts';
import { expectState, office, problemsOf, running } from './rig.ts';
import { saying, slipway } from './terminal.ts';

const FILE = { hosts: ['cp1', 'w1'] };
const GROWN = { hosts: [...FILE.hosts, 'w2', 'w3'] };
const DESTROYS = /restore|reset|remove|creat/i;

test('a silent control plane is unknown, is told once, and leads to no advice that destroys', async () => {
  const { world, operator } = await running(FILE);
  expect(await slipway(operator, FILE, 'status --exit-code')).toMatchObject(saying(0, 'stdout', ', healthy'));
  world.machine('cp1').up = false;
  for (const [words, code] of Object.entries({ 'status --exit-code': 7, 'plan --exit-code': 7, 'apply --yes': 2 })) {
    const { stdout, stderr, ...result } = await slipway(operator, FILE, words);
    expect(result.code, words).toBe(code);
    expect((stdout + stderr).split('was lost')).toHaveLength(2);
    expect(stdout + stderr).not.toMatch(DESTROYS);
  }
});

test('a silent worker is unknown until its Node says more, and drift is told from it', async () => {
  const { world, operator } = await running(FILE);
  const drifted = { ...FILE, kubelet: { maxPods: 50 } };
  expect((await slipway(operator, drifted, 'plan --exit-code')).code).toBe(4);
  world.machine('w1').up = false;
  expect((await slipway(operator, drifted, 'plan --exit-code')).code).toBe(7);
  expect(await slipway(operator, FILE, 'status --exit-code')).toMatchObject(saying(7, 'stdout', /^unknown: w1/m));
  world.machine('w1').powerOff();
  expect(await slipway(operator, FILE, 'status --exit-code')).toMatchObject(saying(1, 'stdout', ', degraded'));
});

test.each([
  ['slow', /SLOW[^]*\[EtcdSlow]/],
  ['full', /ALARM NOSPACE[^]*\[EtcdAlarm]/],
])('an etcd that is %s is named as such', async (fault, words) => {
  const { world, operator } = await running(FILE);
  world.etcd[fault] = true;
  const result = await slipway(operator, FILE, 'status --exit-code');
  expect(result).toMatchObject(saying(1, 'stdout', words));
  expect(result.stdout).not.toMatch(/QUORUM|restore/);
});

test("CoreDNS and kube-proxy are findings, with their pods' own words and the cure", async () => {
  const { world, operator } = await running(FILE);
  const kill = (labels: string, fields?: string) =>
    world.store
      .list('Pod', { labels, fields })
      .forEach(({ kind, metadata }) => world.store.delete({ kind, ...metadata }));
  world.crashingPods.add('Corefile');
  world.podLog = '.:53\n[FATAL] plugin/loop: Loop (127.0.0.1:1 -> :53) detected for zone "."';
  kill('k8s-app=kube-dns');
  world.settle();
  world.podRefusal = 'a webhook is dead';
  kill('k8s-app=kube-proxy', 'spec.nodeName=w1');
  const result = await slipway(operator, FILE, 'status --exit-code');
  expect(result).toMatchObject(
    saying(1, 'stdout', /CoreDNS has 0 of 2 .*keeps exiting. It says: \[FATAL] plugin\/loop[^]*resolvConf/),
  );
  expect(result.stdout).toMatch(/w1 \S+ \[KubeProxy] It has no kube-proxy pod/);
});

test('a join whose firewall rejects the endpoint parks with that sentence, and retry finishes it', async () => {
  const { world, operator } = await running(FILE);
  const file = { hosts: [...FILE.hosts, 'w2'], timeouts: { tlsBootstrap: '5m' } };
  const host = world.machine('w2');
  host.rejects.add(ENDPOINT);
  expect(problemsOf(expectState(await operator.apply(file), 'parked'))).toMatchObject([
    { reason: `w2 cannot reach ${ENDPOINT}:6443: refused.` },
  ]);
  expect((await slipway(operator, FILE, 'status --exit-code')).code).toBe(3);
  host.rejects.clear();
  host.restart('kubelet.service');
  expectState(await operator.steer('retry'), 'done');
});

test('one unfit host is refused beside the plan for the others', async () => {
  const { world, operator } = await running(FILE);
  world.machine('w3').traits.ports = [22, 10250];
  const result = await slipway(operator, GROWN, 'plan');
  expect(result).toMatchObject({
    ...saying(2, 'stdout', /\+ w2 [^]*! w3 .*refused/),
    stderr: expect.stringContaining('Port-10250'),
  });
});

test('a file that a flag names, and that the host lacks, is refused in the plan', async () => {
  const { world, operator } = await running(FILE);
  const path = '/etc/kubernetes/pki/policy.yaml';
  const extraArgs = [
    { name: 'audit-policy-file', value: path },
    { name: 'audit-log-path', value: '-' },
  ];
  const file = { ...FILE, configuration: { apiServer: { extraArgs } } };
  expect(await slipway(operator, file, 'plan')).toMatchObject(saying(2, 'stderr', `${path}, which the host lacks`));
  world.machine('cp1').disk.write(path, 'kind: Policy');
  expect((await slipway(operator, file, 'plan')).code).toBe(0);
});

test("a change names CI's user, counts a host that needed a retry, and tells of no drain that did not happen", async () => {
  const { operator } = await running(FILE);
  Object.assign(operator.env, { GITLAB_CI: 'true', GITLAB_USER_LOGIN: 'ana' });
  const lost = vi.fn().mockReturnValueOnce(true);
  operator.line.after = ({ host, call }) => host === 'w1' && call === 'fenced.service' && lost();
  const result = await slipway(operator, { ...FILE, kubelet: { maxPods: 50 } }, 'apply --yes');
  expect(result).toMatchObject(saying(0, 'stdout', 'It changed 2 hosts'));
  expect(result.stderr).not.toContain(' drain: ');
  expect((await slipway(operator, FILE, 'status')).stdout).toContain('ana started it');
  for (const word of ['upgrade', 'rollback', 'diff'])
    expect(await slipway(operator, FILE, word)).toMatchObject(saying(2, 'stderr', /fix: .*`slipway (apply|plan)`/));
});

test('an operation that fails is Failed in Temporal, with its cluster, kind and state', async () => {
  const { operator } = await running(FILE);
  const client = await operator.open({ ...FILE, kubelet: { maxPods: 50 } });
  const proposal = await client.proposeApply({ limit: [], phases: [], skipPhases: [], ignorePreflightErrors: [] });
  expectState(await office.operator(operator.world).renew(FILE), 'done');
  const names = ['SlipwayCluster', 'SlipwayKind', 'SlipwayState'];
  const { INDEXED_VALUE_TYPE_KEYWORD } = temporal.api.enums.v1.IndexedValueType;
  await office.connection.operatorService.addSearchAttributes({
    namespace: 'default',
    searchAttributes: Object.fromEntries(names.map((name) => [name, INDEXED_VALUE_TYPE_KEYWORD])),
  });
  await proposal.start();
  expectState(await operator.follow(), 'refused');
  const request = { namespace: 'default', execution: { workflowId: 'slipway/fake' } };
  const { status, searchAttributes } = (await office.connection.workflowService.describeWorkflowExecution(request))
    .workflowExecutionInfo;
  expect(status).toBe(temporal.api.enums.v1.WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_FAILED);
  const values = names.map((name) => JSON.parse(String(searchAttributes.indexedFields[name].data)));
  expect(values).toEqual(['fake', 'apply', 'refused']);
});

test('an unforeseen error in a workflow keeps its stack', async () => {
  const { operator } = await running(FILE);
  const client = await operator.open(FILE);
  const draft = await draftRenewal({ cluster: client.cluster, survey: () => client.survey() });
  // It lacks the list of hosts that this kind of operation has.
  await proposalOf(client, { ...draft, kind: 'maintain' }).start();
  const [problem] = expectState(await operator.follow(), 'failed').problems;
  expect(problem).toMatchObject({
    name: 'Internal',
    evidence: expect.arrayContaining([expect.stringMatching(/^at .*workflows\.js:\d+/)]),
  });
});

test('a backup to - goes to standard output', async () => {
  const { operator } = await running(FILE);
  const { recipient } = await newBackupKey();
  const result = await slipway(operator, FILE, `backup --out - --recipient ${recipient}`);
  expect(result).toMatchObject(saying(0, 'stdout', /^age-encryption/));
  expect(existsSync('-')).toBe(false);
});
