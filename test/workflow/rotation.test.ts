// The fake hosts report any moment at which one program would turn another away.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { personalKubeconfig } from '../../client/kubeconfig.ts';
import { listKubeconfigs, revokeKubeconfigs } from '../../client/revocation.ts';
import { statusOf } from '../../inspect/status.ts';
import { readKubeconfig } from '../../render/pki/kubeconfigs.ts';
import { isSignedBy } from '../../render/pki/x509.ts';
import { companyCa } from '../fixtures/company-ca.ts';
import { backUp, file, forgiveTheStop, keyFile } from './backups.ts';
import { deploy, expectNoWork, expectState, office, refusalOf, running, setting } from './rig.ts';
import { expectRetired, PKI, recordIn, secretsIn, watched } from './rotations.ts';

const single = { hosts: ['cp1'] };
const podsIn = (world) => world.store.list('Pod').map(({ metadata }) => metadata.name);
const bindingsIn = (world) => world.store.list('ClusterRoleBinding', { labels: 'slipway.io/kubeconfig' });

test('all keys are replaced with nothing cut off, and an earlier backup brings the former back', async () => {
  const { world, operator } = await running(file);
  deploy(world, 'web', 2, 1);
  const client = await operator.open(file);
  const { id } = await personalKubeconfig(client, { user: 'ada', seconds: 3600 });
  const [former, ca, pods] = [secretsIn(world), recordIn(world).ca, podsIn(world)];
  const { path } = await backUp(operator);

  const { left } = expectState(await watched(operator).rotate(file, 'all'), 'waiting');
  expect(left.join('\n')).toMatch(new RegExp(`^2 pods \\(shop/web.*\n1 kubeconfig \\(${id} of ada\\)`));
  expect(podsIn(world).filter((name) => pods.includes(name))).toEqual([
    expect.stringMatching(/^web/),
    expect.stringMatching(/^web/),
  ]);
  expect(isSignedBy(world.machine('cp2').disk.text(`${PKI}/apiserver.crt`), ca)).toBe(true);
  expect((await statusOf(client)).rotation).toMatchObject({ stage: 'move' });

  expectState(await operator.rotate(file, 'all', { restartPods: true }), 'waiting');
  expect(podsIn(world).filter((name) => pods.includes(name))).toEqual([]);
  expectState(await operator.steer('approve'), 'done');
  await expectRetired(world, file, former);
  expect([bindingsIn(world), await listKubeconfigs(client)]).toEqual([[], []]);

  operator.line.after = () => undefined;
  const proposal = await client.propose({ command: 'restore', options: { path, keyFile } });
  expect(proposal.warnings.find(({ name }) => name === 'RetiredKeys').reason).toContain('the CAs, the service-account');
  expect(proposal.summary.join()).toContain(`${id} of ada`);
  await proposal.start();
  expectState(await operator.follow(), 'done');
  forgiveTheStop(world);
  world.violations.splice(0, Infinity, ...world.violations.filter((each) => !each.startsWith('A second CA')));
  expect([recordIn(world).ca, world.machine('w1').kubelet.ca]).toEqual([ca, ca]);
  await expectNoWork(operator, file);
});

test('a held worker keeps working, and blocks the retirement by name', async () => {
  const pair = { hosts: ['cp1', 'w1'] };
  const { world, operator } = await running(pair);
  const held = { ...pair, entries: { w1: { hold: 'a disk swap' } } };
  const { problems } = expectState(await watched(operator).rotate(held, 'ca'), 'failed');
  expect(problems.map(({ reason }) => reason)).toEqual(['w1 is held, so the former keys cannot be retired.']);
  expect((await refusalOf(operator, () => operator.rotate(pair, 'encryption-key')))[0].remedy).toContain('rotate ca');
  expectState(await operator.rotate(pair, 'ca'), 'waiting');

  world.machine('w1').powerOff();
  expectState(await operator.steer('approve'), 'parked');
  expect(expectState(await operator.steer('skip', 'w1'), 'failed').problems[0].reason).toContain('w1 was skipped');
  expect(recordIn(world).rotation.stage).toBe('move');
});

test("a cluster is created with a company's intermediate CA and moves to another, never trusting the root", async () => {
  const { world, operator } = setting();
  const [first, second] = ['first', 'second'].map((name) => companyCa(join(office.folder, name)));
  const onHost = (name) => world.machine('cp1').disk.text(`${PKI}/${name}`);
  expectState(await operator.apply(single, { caFrom: first.folder }), 'done');
  expect([onHost('ca.crt'), onHost('apiserver.crt').endsWith(first.cert)]).toEqual([first.cert, true]);
  expect(await operator.apply(single, { caFrom: first.folder })).toBeUndefined();
  const refused = [
    () => operator.apply(single, { caFrom: second.folder }),
    () => operator.rotate(single, 'ca', { from: first.folder }),
  ];
  for (const command of refused) expect((await refusalOf(operator, command))[0].name).toBe('SuppliedCa');

  expectState(await watched(operator).rotate(single, 'ca', { from: second.folder }), 'waiting');
  expectState(await operator.steer('approve'), 'done');
  expect([onHost('ca.crt'), recordIn(world).ca]).toEqual([second.cert, second.cert]);
  await expectNoWork(operator, single);
});

test('a revoked kubeconfig stays revoked through a restore, and what cannot be revoked is named', async () => {
  const { world, operator } = await running(file);
  const client = await operator.open(file);
  const issue = (user, more = {}) => personalKubeconfig(client, { user, seconds: 3600, ...more });
  const [ada, bob] = [await issue('ada', { role: 'view' }), await issue('bob')];
  await issue('ada', { breakGlass: true });
  expect(bindingsIn(world).map(({ roleRef }) => roleRef.name)).toEqual(['view', 'cluster-admin']);
  expect(isSignedBy(readKubeconfig(ada.content).pair.cert, recordIn(world).ca)).toBe(true);
  await expect(issue('ada', { role: 'veiw' })).rejects.toThrow('no ClusterRole "veiw"');
  await expect(issue('ada', { namespace: 'nowhere' })).rejects.toThrow('no namespace "nowhere"');
  await expect(issue('ada', { breakGlass: true, seconds: 9 * 3600 })).rejects.toThrow('at most 8h');
  const { path } = await backUp(operator);

  const elsewhere = await office.operator(world).open(file);
  await expect(revokeKubeconfigs(elsewhere, 'eve')).rejects.toThrow('No valid kubeconfig');
  const { revoked, problems } = await revokeKubeconfigs(elsewhere, ' Ada ');
  expect([revoked.map(({ id }) => id), problems.map(({ name }) => name)]).toEqual([[ada.id], ['Irrevocable']]);
  await issue('cy');
  const proposal = await client.propose({ command: 'restore', options: { path, keyFile } });
  expect(proposal.summary).toContain(`  revoke again ${ada.id} of ada`);
  await proposal.start();
  expectState(await operator.follow(), 'done');
  forgiveTheStop(world);
  const states = (await listKubeconfigs(client)).map(({ user, state }) => `${user} ${state}`);
  expect(states).toEqual(['ada revoked', 'bob active', 'ada irrevocable', 'cy unbound']);

  const [binding] = bindingsIn(world);
  expect(binding.metadata.name).toContain(bob.id);
  const annotations = { 'slipway.io/expires': new Date(Date.now() - 1000).toISOString() };
  world.store.patch({ ...binding, name: binding.metadata.name }, { metadata: { annotations } });
  const { id } = await issue('dee');
  expect(bindingsIn(world).map(({ metadata }) => metadata.labels['slipway.io/kubeconfig'])).toEqual([id]);
});
