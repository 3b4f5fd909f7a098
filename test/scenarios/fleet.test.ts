// As many real hosts as one small machine can carry.
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { eventually } from '../harness/eventually.ts';
import { assertConverged } from '../harness/health.ts';
import { onEach } from '../harness/hosts.ts';
import { deployEchoes } from '../harness/workload.ts';

const HOSTS = Number(process.env.FLEET_HOSTS ?? 16);
const test = chain('fleet', { version: '1.33.4', controlPlane: 3, workers: HOSTS - 3 });

test(`${HOSTS} hosts become a cluster in one apply, and each has a route to every other`, async (trial) => {
  await trial.create();
  await assertConverged(trial);
  const routes = await onEach(trial.hosts, (host) => host.sh('ip route show proto 173 | wc -l'));
  expect(Object.values(routes).map(Number)).toEqual(trial.hosts.map(() => HOSTS - 1));
});

test('every host reaches a pod on the last', async (trial) => {
  const { name } = trial.host(HOSTS);
  await deployEchoes(trial.lab, [name]);
  const { clusterIP } = (await trial.get('service', `echo-${name}`)).spec;
  const call = `curl -qsSf --max-time 5 http://${clusterIP}:8080/cgi-bin/echo`;
  await onEach(trial.hosts, async (host) => expect(await eventually(() => host.sh(call))).toContain(`echo-${name}`));
  await trial.kubectl('delete', 'pod', `echo-${name}`);
});

test('they are upgraded, five workers at a time', async (trial) => {
  trial.version = '1.34.3';
  await trial.writeFile({ cluster: { rollout: { maxUnavailable: 5 } } });
  await trial.operator.run('apply', '--yes');
  await assertConverged(trial);
});
