import { expect, test } from 'vitest';
import { makePlan } from '../../planner/apply/plan.ts';
import { configMap, writeFiles } from '../fixtures/addons.ts';
import { expectNoWork, expectState, office, setting } from './rig.ts';

async function planning(operator, file) {
  const client = await operator.open(file);
  const options = { limit: [], phases: [], skipPhases: [], ignorePreflightErrors: [] };
  return [client, await client.survey(), options];
}

test('a cluster is created with an addon too large for a payload, which is pruned when it leaves the file', async () => {
  const { world, operator } = setting();
  const names = ['a', 'b', 'c'];
  const large = names.map((name) => configMap(name).replace('{a: b}', `{a: ${name.repeat(800_000)}}`));
  await writeFiles(office.folder, { 'maps.yaml': large.join('---\n') });
  const file = { hosts: ['cp1'], cluster: { addons: [{ name: 'maps', manifests: `${office.folder}/maps.yaml` }] } };
  const found = () => world.store?.list('ConfigMap', { namespace: 'default' }).map(({ metadata }) => metadata.name);

  expectState(await operator.apply(file), 'done');
  expect(found()).toEqual(names);
  await expectNoWork(operator, file);
  // What goes is in the request itself, whatever the plan's copy for the audit trail says.
  const { params } = await makePlan(...(await planning(operator, { hosts: ['cp1'] })));
  expect(params.removals).toEqual({ deleted: names.map((name) => `ConfigMap default/${name}`), left: [] });
  expectState(await operator.apply({ hosts: ['cp1'] }), 'done');
  expect(found()).toEqual([]);
  await expectNoWork(operator, { hosts: ['cp1'] });
});
