import { randomBytes } from 'node:crypto';
import { mkdtemp, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { sealingCodec } from '../../../workers/codec/codec.ts';
import { openKeyring } from '../../../workers/codec/keyring.ts';
import { homeOf } from '../../../workers/home/home.ts';
import { exclusively } from '../../../workers/home/presence.ts';

const [older, newer] = ['older', 'newer'].map((id) => ({ id, secret: randomBytes(32) }));
const codec = sealingCodec([older]);
const bytes = fc.uint8Array().map((array) => Buffer.from(array));
const payloads = fc.record({ metadata: fc.dictionary(fc.stringMatching(/^[a-z\n"]+$/), bytes), data: bytes });
const plain = { metadata: { encoding: Buffer.from('json/plain') }, data: Buffer.from('1') };

async function newHome() {
  const parent = await mkdtemp(join(tmpdir(), 'slipway-home-'));
  onTestFinished(() => rm(parent, { recursive: true }));
  return join(parent, 'home');
}

test('any payload comes back as it was sealed, and not at all with a bit changed or its end cut off', async () => {
  const property = fc.asyncProperty(payloads, fc.nat(), async (payload, at) => {
    const [sealed] = await codec.encode([payload]);
    expect(await codec.decode([sealed])).toEqual([payload]);
    const index = at % sealed.data.length;
    await expect(codec.decode([{ ...sealed, data: sealed.data.subarray(0, index) }])).rejects.toThrow(/altered/);
    sealed.data[index] ^= 1 << (at % 8);
    await expect(codec.decode([sealed])).rejects.toThrow(/altered/);
  });
  await fc.assert(property, { seed: 1 });
});

test('the first key seals, any key unseals, and nothing else is accepted', async () => {
  const rotated = sealingCodec([newer, older]);
  const [sealed] = await codec.encode([plain]);
  expect(await rotated.decode([sealed])).toEqual([plain]);
  await expect(codec.decode(await rotated.encode([plain]))).rejects.toThrow(/key newer, which is not in/);
  await expect(codec.decode([plain])).rejects.toThrow(/not sealed/);
  sealed.metadata.format = Buffer.from('2');
  await expect(codec.decode([sealed])).rejects.toThrow(/format newer/);
});

test('commands that start together get one keyring, which only its owner can read', async () => {
  const home = await newHome();
  const keyrings = await Promise.all(Array.from({ length: 8 }, () => openKeyring(home)));
  expect(new Set(keyrings.map(([key]) => key.secret.toString('hex'))).size).toBe(1);
  expect((await stat(home)).mode & 0o777).toBe(0o700);
  expect((await stat(join(home, 'keyring.json'))).mode & 0o777).toBe(0o600);
});

test('a damaged keyring is refused without being quoted or replaced', async () => {
  const home = await newHome();
  await openKeyring(home);
  const path = join(home, 'keyring.json');
  await writeFile(path, '{"secret": hunter2');
  await expect(openKeyring(home)).rejects.toMatchObject({
    message: `${path} is damaged, or was written by a newer Slipway.`,
  });
  expect(await readFile(path, 'utf8')).toBe('{"secret": hunter2');
});

test('the lock admits one at a time, and ignores a record whose pid belongs to a later process', async () => {
  const folder = await newHome();
  await exclusively(folder, () => writeFile(join(folder, `v1.${process.pid}.earlier.0`), ''));
  let count = 0;
  const increment = async () => void (count = (await sleep(2, count)) + 1);
  await Promise.all(Array.from({ length: 8 }, () => exclusively(folder, increment)));
  expect(count).toBe(8);
});

test.each([
  [{ SLIPWAY_HOME: '/a', XDG_STATE_HOME: '/b', HOME: '/c' }, '/a'],
  [{ SLIPWAY_HOME: '', XDG_STATE_HOME: '/b', HOME: '/c' }, '/b/slipway'],
  [{ XDG_STATE_HOME: 'b', HOME: '/c' }, '/c/.local/state/slipway'],
])('the home for %j is %s', (env, home) => expect(homeOf(env)).toBe(home));
