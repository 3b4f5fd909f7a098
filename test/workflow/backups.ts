// What the tests of backup and restore on fake hosts share.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { newBackupKey } from '../../access/crypto/age.ts';
import { takeBackup } from '../../activities/backup/take.ts';
import { at, CONTROL_PLANE, expectNoWork, membersIn, nodesIn, office, OLD, running } from './rig.ts';

export const file = { hosts: [...CONTROL_PLANE, 'w1', 'w2'] };
export const { identity, recipient } = await newBackupKey();
export const keyFile = join(office.folder, 'backup.key');
await writeFile(keyFile, identity);
let count = 0;
export const newPath = () => join(office.folder, `${++count}.backup`);

export const note = (world, name: string) =>
  world.store.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'shop', name } });
export const notesIn = (world) =>
  world.store.list('ConfigMap', { namespace: 'shop' }).map(({ metadata }) => metadata.name);
export const wipe = (world, ...hosts: string[]) => hosts.forEach((host) => world.machine(host).wipe());
export const backUp = async (operator, options = {}) =>
  takeBackup(await operator.open(file), { path: newPath(), key: { keyFile }, ...options });

/** A cluster with the note `before` in its backup, and the note `after` beside it. */
export async function backedUp() {
  const { world, operator } = await running(file);
  note(world, 'before');
  const { path } = await backUp(operator);
  note(world, 'after');
  return { world, operator, backup: { path, keyFile } };
}

/** Stopping a working control plane breaks rules that every other operation must keep. */
export function forgiveTheStop(world): void {
  const others = world.violations.filter((each) => !/^(Two voters down|Undrained: the kubelet on cp)/.test(each));
  world.violations.splice(0, Infinity, ...others);
}

export async function expectRestored(world, to = file) {
  expect(notesIn(world)).toEqual(['before']);
  expect(membersIn(world)).toEqual(to.hosts.filter((host) => host.startsWith('cp')).sort());
  expect(nodesIn(world)).toEqual(at(OLD, to.hosts).sort());
  expect(world.store.list('Node')).toHaveLength(to.hosts.length);
  await expectNoWork(office.operator(world), to);
}
