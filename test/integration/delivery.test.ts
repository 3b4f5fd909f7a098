import { createHash, randomBytes } from 'node:crypto';
import { PassThrough, Readable } from 'node:stream';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import type { Host } from '../../access/host.ts';
import { hostOver } from '../../access/host/connect.ts';
import { localTransport } from '../../access/host/local.ts';
import { STATE } from '../../cluster/paths.ts';
import { type Sandbox, sandbox } from './sandbox.ts';

const P = '/var/lib/delivery';
const bytes = randomBytes(3_000_000);
const sha256 = createHash('sha256').update(bytes).digest('hex');
const file = { path: `${P}/program`, mode: 0o755 };

let box: Sandbox;
let host: Host;
let offsets: number[];
beforeAll(async () => void (box = await sandbox()));
afterAll(() => box.stop());
beforeEach(async () => {
  await box.sh(`rm -rf ${P} ${STATE}`);
  host = hostOver(localTransport('10.0.0.1', box.prefix));
  offsets = [];
});

const rest = (offset: number) => Readable.from([bytes.subarray(offset)]);
const deliver = (attempt: number, open: (offset: number) => Readable = rest) =>
  host.fenced({ epoch: 1, attempt }).deliver(file, {
    sha256,
    size: bytes.length,
    open: (offset = 0) => (offsets.push(offset), open(offset)),
  });
const installed = async () => (await box.sh(`cd ${P}; ls -A; sha256sum <program`)).replace(/ +-\n/, '');

test('a delivery that is cut off is not installed, and the next sends only the rest', async () => {
  await expect(deliver(1, () => Readable.from([bytes.subarray(0, 1_000_000)]))).rejects.toThrow('did not arrive whole');
  expect(await box.sh(`ls ${P}`)).toBe('');
  await deliver(2);
  expect(offsets).toEqual([0, 1_000_000]);
  expect(await installed()).toBe(`program\n${sha256}`);
});

test('a corrupt first part is dropped, so that a retry works', async () => {
  await expect(deliver(1, () => Readable.from([Buffer.alloc(1000)]))).rejects.toThrow();
  await expect(deliver(2)).rejects.toMatchObject({ kind: 'transient', problems: [{ name: 'Checksum' }] });
  expect(await box.sh(`ls -A ${P}`)).toBe('');
  await deliver(3);
  expect(await installed()).toBe(`program\n${sha256}`);
});

test('a stalled delivery cannot spoil the file of the one that overtook it', async () => {
  const stalled = new PassThrough();
  const first = deliver(1, () => stalled).catch((error: unknown) => error);
  stalled.write(bytes.subarray(0, 1000));
  await expect.poll(() => box.sh(`cat ${P}/.slipway-part-* | wc -c`), { timeout: 60_000 }).toBe('1000\n');
  await deliver(2);
  stalled.end(Buffer.alloc(bytes.length));
  expect(await first).toMatchObject({ problems: [{ name: 'Fenced' }] });
  expect(await installed()).toBe(`program\n${sha256}`);
});

test('a large file is hashed again only once it has changed, even if its size and mtime are kept', async () => {
  const copy = `${P}/copy`;
  await deliver(1);
  await host.fenced({ epoch: 1, attempt: 1 }).copy(file.path, copy, 0o755);
  await box.sh('mount --bind /bin/false /usr/bin/sha256sum');
  const known = await host.digests([file.path, copy]).finally(() => box.sh('umount /usr/bin/sha256sum'));
  expect([...known.values()]).toEqual([sha256, sha256]);
  const changed = await box.sh(
    `cd ${P}; touch -r copy then; printf edit | dd of=copy conv=notrunc status=none; touch -r then copy; sha256sum <copy`,
  );
  expect((await host.digests([copy])).get(copy)).toBe(changed.slice(0, 64));
});
