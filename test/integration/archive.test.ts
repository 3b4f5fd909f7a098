import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { newBackupKey, recipientOf } from '../../access/crypto/age.ts';
import { readArchive, writeArchive } from '../../access/crypto/backup-archive.ts';
import { aptInstall } from '../lab/tools.ts';

const sha256 = (data) => createHash('sha256').update(data).digest();
const snapshotOf = (data) => Buffer.concat([data, sha256(data)]);
const small = snapshotOf(randomBytes(300_000));
const manifest = { cluster: 'prod', hosts: [{ name: 'ü' }] };
const files = [
  { path: '/etc/kubernetes/pki/ca.key', content: 'PRIVATE KEY', mode: 0o600 },
  { path: `/${'long'.repeat(40)}/é.crt`, content: '', mode: 0o644 },
];
const { identity, recipient } = await newBackupKey();

let folder, path;
beforeAll(() => aptInstall('age'));
beforeEach(() => {
  folder = fs.mkdtempSync(join(tmpdir(), 'slipway-archive-'));
  path = join(folder, 'backup');
});
afterEach(() => fs.rmSync(folder, { recursive: true }));

const write = (chunks = [small], to = recipient) =>
  writeArchive(path, to, { manifest, files, snapshot: Readable.from(chunks) });
const shell = (script) => execFileSync('bash', ['-eo', 'pipefail', '-c', script], { cwd: folder, stdio: 'pipe' });
const refusal = (text) => ({ kind: 'refused', message: expect.stringMatching(text) });

test('a backup of several parts reads back whole, by Slipway and by age and tar', async () => {
  const large = snapshotOf(randomBytes(9 * 2 ** 20));
  const written = await write([large.subarray(0, 5), large.subarray(5, -7), large.subarray(-7)]);
  const stored = fs.readFileSync(path);
  expect(written).toEqual({ sha256: sha256(stored).toString('hex'), bytes: stored.length });
  expect(stored.includes('PRIVATE KEY')).toBe(false);
  expect(fs.statSync(path).mode & 0o777).toBe(0o600);
  expect(fs.readdirSync(folder)).toEqual(['backup']);

  const archive = await readArchive(path, identity);
  expect(archive).toMatchObject({ manifest, files });
  expect(sha256(await buffer(archive.snapshot()))).toEqual(sha256(large));

  fs.writeFileSync(join(folder, 'key'), identity);
  shell('age -d -i key backup | tar -xO snapshot > snapshot.db');
  expect(sha256(fs.readFileSync(join(folder, 'snapshot.db')))).toEqual(sha256(large));
});

test('a key from age-keygen works, however its file was saved', async () => {
  const text = shell('age-keygen').toString();
  const saved = `\uFEFF${text.toLowerCase().replaceAll('\n', ' \r\n')}`;
  expect(text).toContain(await recipientOf(saved));
  await write([small], await recipientOf(saved));
  expect((await readArchive(path, `${identity}${saved}`)).manifest).toEqual(manifest);
});

test('a bad key is refused without being quoted', async () => {
  await expect(recipientOf(recipient)).rejects.toMatchObject(refusal('no secret key'));
  await expect(recipientOf(identity.slice(0, -3))).rejects.toMatchObject(refusal(/^[^-]*mistyped[^-]*$/));
  await expect(write([small], identity)).rejects.toMatchObject(refusal(/^The backup key is not an age public key\.$/));
});

test('the wrong key is refused, naming the right one', async () => {
  await write();
  const [, id] = /key id: (\w+)/.exec(identity);
  await expect(readArchive(path, (await newBackupKey()).identity)).rejects.toMatchObject(refusal(`Wrong key.*${id}`));
});

test('an existing file is never replaced, even one that appears during the backup', async () => {
  async function* racing() {
    fs.writeFileSync(path, 'theirs');
    yield small;
  }
  await expect(write(racing())).rejects.toMatchObject(refusal('exists'));
  await expect(write()).rejects.toMatchObject(refusal('exists'));
  expect(fs.readFileSync(path, 'utf8')).toBe('theirs');
  expect(fs.readdirSync(folder)).toEqual(['backup']);
});

test('a snapshot that fails or is incomplete leaves no file', async () => {
  async function* cut() {
    yield small;
    throw new Error('connection lost');
  }
  await expect(write(cut())).rejects.toThrow('connection lost');
  await expect(write([small.subarray(0, -1)])).rejects.toThrow('SHA-256');
  await expect(write([])).rejects.toThrow('SHA-256');
  expect(fs.readdirSync(folder)).toEqual([]);
});

test('a cut and a damaged byte are each refused and named', async () => {
  await write();
  const whole = fs.readFileSync(path);
  const payload = whole.indexOf('\n', whole.indexOf('\n--- ') + 1) + 17;
  for (const length of [0, 10, 100, payload, payload + 65_552, payload + 65_555, 200_000, whole.length - 1]) {
    fs.writeFileSync(path, whole.subarray(0, length));
    await expect(readArchive(path, identity), `${length} bytes`).rejects.toMatchObject(refusal('cut short'));
  }
  for (const at of [40, 100, payload - 1, 1000, 200_000, whole.length - 1]) {
    fs.writeFileSync(path, whole.with(at, whole[at] ^ 1));
    const cause = at === 1000 || at === 200_000 ? 'is damaged' : 'damaged';
    await expect(readArchive(path, identity), `byte ${at}`).rejects.toMatchObject(refusal(cause));
  }
});

test.each([
  ['newer format 2', `echo '{"format": 2}' > slipway.json`],
  ['does not match its own SHA-256', 'echo >> snapshot/000000'],
  ['not a Slipway backup', 'echo > slipway.json'],
  ['not a Slipway backup', 'ln -sf /etc/hostname files/etc/kubernetes/pki/ca.key'],
  ['not a Slipway backup', 'options="-P --transform s,files/etc,files/../etc,"'],
])('a repacked archive is refused: %s (%s)', async (cause, edit) => {
  await write();
  fs.writeFileSync(join(folder, 'key'), identity);
  const repack = `tar -c $options slipway.json files/etc/kubernetes/pki/ca.key snapshot/* | age -r ${recipient} > backup`;
  shell(`age -d -i key backup | tar -x; ${repack}`);
  expect((await readArchive(path, identity)).manifest).toEqual(manifest);
  shell(`${edit}; ${repack}`);
  await expect(readArchive(path, identity)).rejects.toMatchObject(refusal(cause));
});

test('a missing file, a folder and a file of another kind are refused', async () => {
  await expect(readArchive(path, identity)).rejects.toMatchObject(refusal('Cannot read'));
  await expect(readArchive(folder, identity)).rejects.toMatchObject(refusal('Cannot read'));
  fs.writeFileSync(path, small);
  await expect(readArchive(path, identity)).rejects.toMatchObject(refusal('not a Slipway backup'));
});

test('the snapshot stream fails if the file was swapped after it was verified', async () => {
  await write();
  const archive = await readArchive(path, identity);
  fs.rmSync(path);
  await write([snapshotOf(randomBytes(512))]);
  await expect(buffer(archive.snapshot())).rejects.toThrow('replaced');
});
