// Rotations that are killed, left at each stage, or begun too late.
import { expect, test } from 'vitest';
import { STAGES } from '../../cluster/rotation.ts';
import { checkCertificates } from '../../inspect/certificates.ts';
import { statusOf } from '../../inspect/status.ts';
import { expiredAuthority } from '../fixtures/expired-ca.ts';
import { backUp, file, forgiveTheStop, keyFile, wipe } from './backups.ts';
import { expectNoWork, expectState, office, running } from './rig.ts';
import { expectRetired, PKI, recordIn, secretsIn, watched } from './rotations.ts';
import { CLUSTER_RECORD } from '../../cluster/paths.ts';

/** Runs a rotation from a new home, approving it, until `stops` kills it. False if it has ended. */
async function rotateUntil(world, key, stops, cluster = file): Promise<boolean> {
  let killed = false;
  const operator = watched(office.operator(world), (change) => {
    if (killed || !stops(change)) return;
    killed = true;
    operator.kill();
  });
  let progress = await operator.rotate(cluster, key, { takeOver: true });
  if (!killed && progress.state === 'waiting') progress = await operator.steer('approve');
  if (!killed) expectState(progress, 'done');
  await office.dismiss();
  return killed;
}

const written = ({ call, args: [files] }) => (call === 'fenced.write' ? files.map(({ path }) => path) : []);

test('killed after each kind of change in each stage, it is finished from other homes', async () => {
  const { world } = await running(file);
  const former = secretsIn(world);
  const met = new Set<string>();
  const kindOf = (change) =>
    written(change)
      .find((path) =>
        /keyring|ca\.key|apiserver\.crt|etcd\.yaml|kubelet\.conf|kubelet-client-|cluster\.json/.test(path),
      )
      ?.replace(/\d.*/, '') ?? (/^(kubernetes|etcd)\.|removePod/.test(change.call) ? change.call : undefined);
  const isNew = (change) => {
    const moment = kindOf(change) && `${recordIn(world).rotation?.stage} ${kindOf(change)}`;
    const finished = recordIn(world).rotatedAt !== undefined;
    return moment !== undefined && !finished && !met.has(moment) && met.add(moment);
  };
  while (await rotateUntil(world, 'all', isNew)) for (const machine of world.machines.values()) machine.runTimers();
  expect(new Set([...met].map((moment) => moment.split(' ')[0]))).toEqual(new Set(['undefined', ...STAGES]));
  await expectRetired(world, file, former);
}, 900_000);

test.each(STAGES)(
  'left in the middle of %s, the cluster takes a join, a renewal, a backup and a restore',
  async (stage) => {
    const { world } = await running(file);
    const former = secretsIn(world);
    const midway = (change) =>
      recordIn(world, 'cp3').rotation?.stage === stage &&
      (stage === 'clear' || written(change).some((path) => path.includes('/manifests/')));
    expect(await rotateUntil(world, 'all', midway)).toBe(true);
    for (const machine of world.machines.values()) machine.runTimers();
    const operator = watched(office.operator(world));
    expect((await statusOf(await operator.open(file))).rotation.stage).toBe(stage);
    const { path } = await backUp(operator);
    const grown = { hosts: [...file.hosts, 'cp4', 'w3'] };
    expectState(await operator.apply(grown, { takeOver: true, limit: ['cp4', 'w3'] }), 'done');
    expectState(await operator.renew(grown), 'done');
    expect((await checkCertificates(await operator.open(grown))).ok).toBe(true);
    const rest = await operator.apply(grown);
    if (rest) expectState(rest, 'done');
    await expectNoWork(operator, grown);

    operator.line.after = () => undefined;
    wipe(world, ...grown.hosts);
    expectState(await operator.restore(file, { path, keyFile }), 'done');
    forgiveTheStop(world);
    expect(await rotateUntil(world, 'all', () => false)).toBe(false);
    await expectRetired(world, file, former);
  },
  600_000,
);

test('a cluster whose CAs have expired is recovered, and its other keys are then rotated as usual', async () => {
  const { world, operator } = await running(file);
  const former = secretsIn(world);
  for (const name of ['ca', 'etcd/ca', 'front-proxy-ca']) {
    const text = (suffix) => world.machine('cp1').disk.text(`${PKI}/${name}.${suffix}`);
    const [was, now] = [text('crt'), expiredAuthority({ cert: text('crt'), key: text('key') })];
    for (const { disk } of world.machines.values()) {
      if (disk.file(`${PKI}/${name}.crt`)) disk.write(`${PKI}/${name}.crt`, now, 0o644);
      const record = disk.text(CLUSTER_RECORD);
      if (record) disk.write(CLUSTER_RECORD, record.replace(JSON.stringify(was), JSON.stringify(now)), 0o600);
    }
  }
  const { findings } = await statusOf(await operator.open(file));
  expect(findings.find(({ name }) => name === 'CertificateExpired').remedy).toContain('certs rotate ca');
  expect(expectState(await operator.rotate(file, 'all'), 'waiting').waiting.reason).not.toContain('the CAs');
  world.violations.splice(0, Infinity, ...world.violations.filter((each) => !/^(A second CA|Two voters)/.test(each)));
  expectState(await watched(operator).steer('approve'), 'done');
  await expectRetired(world, file, former);
});
