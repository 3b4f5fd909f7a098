// What the tests of rotation on fake hosts share.
import { expect } from 'vitest';
import { CLUSTER_RECORD } from '../../cluster/paths.ts';
import { distrustIn } from '../fakes/trust.ts';
import { expectNoWork, office } from './rig.ts';

export const PKI = '/etc/kubernetes/pki';

export const recordIn = (world, host = 'cp1') => JSON.parse(world.machine(host).disk.text(CLUSTER_RECORD));

const textsIn = (world): string[] =>
  [...world.machines.values()].flatMap(({ disk }) => [...disk.entries.values()].map(({ bytes = '' }) => `${bytes}`));

/** A line of every private key on the hosts, and the key to Secrets. */
export const secretsIn = (world) => [
  ...new Set(
    textsIn(world).flatMap((text) => text.match(/(?<=PRIVATE KEY-----\n)[\w+/]{64}|(?<=secret: "?)[\w+/]{43}/g) ?? []),
  ),
];

/** From now on, any change after which one program would turn another away breaks a rule. */
export function watched(operator, also = (_change) => undefined) {
  operator.line.after = (change) => {
    operator.world.violations.push(...distrustIn(operator.world).map((words) => `Cut off: ${words}`));
    return also(change);
  };
  return operator;
}

export async function expectRetired(world, file, former: string[]) {
  const texts = textsIn(world).join();
  expect(former.length).toBeGreaterThan(0);
  expect(former.filter((secret) => texts.includes(secret))).toEqual([]);
  expect([recordIn(world).rotation, distrustIn(world)]).toEqual([undefined, []]);
  await expectNoWork(office.operator(world), file);
}
