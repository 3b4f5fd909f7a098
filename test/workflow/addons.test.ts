import { expect, test } from 'vitest';
import { configMap, writeFiles } from '../fixtures/addons.ts';
import { expectNoWork, expectState, office, setting } from './rig.ts';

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
  expectState(await operator.apply({ hosts: ['cp1'] }), 'done');
  expect(found()).toEqual([]);
  await expectNoWork(operator, { hosts: ['cp1'] });
});
