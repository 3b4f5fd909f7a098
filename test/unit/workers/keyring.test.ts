import { randomBytes } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import {
  createKeyring,
  existingKeyring,
  importKeyring,
  keyringText,
  parseKeyring,
  removeKey,
  rotateKeyring,
} from '../../../workers/codec/keyring.ts';
import { hasHistory, useServer } from '../../../workers/server/choose.ts';

const root = await mkdtemp(join(tmpdir(), 'slipway-keys-'));
afterAll(() => rm(root, { recursive: true }));
const newHome = () => join(root, randomBytes(4).toString('hex'));

test('an export is read back however it was saved, and never when it is cut short', async () => {
  const home = newHome();
  await createKeyring(home);
  const keyring = await rotateKeyring(home);
  const text = keyringText(keyring).trim();
  const space = fc.constantFrom('', '\n', '\r\n', '  \t');
  const property = fc.property(fc.constantFrom('', '\uFEFF'), space, fc.nat(text.length - 1), (mark, blank, cut) => {
    expect(parseKeyring(mark + blank + text.replaceAll(',', `,${blank}`) + blank)).toEqual(keyring);
    expect(parseKeyring(text.slice(0, cut))).toBeUndefined();
  });
  fc.assert(property, { seed: 1 });
});

test("an import keeps the home's own keys, and an old export undoes no rotation", async () => {
  const [ada, bob] = [newHome(), newHome()];
  const [old, own] = [await createKeyring(ada), await createKeyring(bob)];
  const rotated = await rotateKeyring(ada);
  expect(await importKeyring(bob, rotated)).toEqual([...rotated, ...own]);
  expect(await importKeyring(bob, old)).toEqual([...rotated, ...own]);
  await expect(importKeyring(bob, [{ ...old[0], secret: randomBytes(32) }])).rejects.toThrow(/another key named/);
  await expect(createKeyring(bob)).rejects.toThrow(/already/);
  expect(await existingKeyring(bob)).toEqual([...rotated, ...own]);
});

test('rotations at the same moment lose no key, and the last key cannot be removed', async () => {
  const home = newHome();
  await expect(rotateKeyring(home)).rejects.toThrow(/no sealing key/);
  const [first] = await createKeyring(home);
  await expect(removeKey(home, first.id)).rejects.toThrow(/only key/);
  await Promise.all([1, 2, 3, 4].map(() => rotateKeyring(home)));
  await expect(removeKey(home, 'typo')).rejects.toThrow(/No key has that id/);
  const left = await removeKey(home, first.id);
  expect(left).toHaveLength(4);
  expect(left).not.toContainEqual(first);
});

test.each(['1', 'true', ' Yes '])('SLIPWAY_NO_EMBEDDED=%j forbids the embedded server only', async (setting) => {
  const env = { SLIPWAY_HOME: newHome(), SLIPWAY_NO_EMBEDDED: setting };
  expect(hasHistory(env)).toBe(true);
  await expect(useServer(env)).rejects.toThrow(/forbids the embedded/);
  expect((await useServer({ ...env, TEMPORAL_ADDRESS: '127.0.0.1:1' })).connection.address).toBe('127.0.0.1:1');
});

test('SLIPWAY_NO_EMBEDDED can be turned off, and a value that is neither is refused', async () => {
  const envWith = (setting) => ({ SLIPWAY_HOME: newHome(), SLIPWAY_NO_EMBEDDED: setting });
  expect(['', '0', 'False'].map((setting) => hasHistory(envWith(setting)))).toEqual([false, false, false]);
  await expect(useServer(envWith('ture'))).rejects.toThrow(/neither true nor false/);
});
