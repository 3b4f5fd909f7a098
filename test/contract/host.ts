// What every Host must do with files and fencing tokens, whether it is real or a fake.
import { createHash } from 'node:crypto';
import { PassThrough, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import type { Changes, Host } from '../../access/host.ts';
import { AUDIT, STATE } from '../../cluster/paths.ts';

/** The suite writes only here and under STATE. */
export const PLAYGROUND = '/var/lib/contract';

const at = (name: string) => `${PLAYGROUND}/${name}`;
const file = (name: string, content = name, mode = 0o644) => ({ path: at(name), content, mode });
const sha256 = (content: string | Buffer) => createHash('sha256').update(content).digest('hex');
const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, index) => (index * 7 + (index >> 8)) % 256));

/** `makeHost` gives a host on which neither PLAYGROUND nor STATE exists. */
export function hostContract(name: string, makeHost: () => Host | Promise<Host>): void {
  describe(`${name} keeps the Host contract`, () => {
    let host: Host;
    let changes: Changes;
    const contentOf = async (name: string) => (await host.read([at(name)])).get(at(name))?.content;

    beforeEach(async () => {
      host = await makeHost();
      changes = host.fenced({ epoch: 5, attempt: 5 });
    });
    afterEach(() => host.close());

    test('what does not exist is left out, and reading creates nothing', async () => {
      expect(await host.read([at('a')])).toEqual(new Map());
      expect(await host.digests([at('a')])).toEqual(new Map());
      expect(await host.list(PLAYGROUND)).toEqual([]);
      expect(await host.list(STATE)).toEqual([]);
      await expect(host.download(at('a')).then(buffer)).rejects.toThrow();
    });

    test('the audit trail is swapped by one of several writers, in its own folder only, and fences nobody out', async () => {
      const path = `${AUDIT}/prod/trail.jsonl`;
      await changes.assert();
      const won = await Promise.all(
        ['a', 'b', 'c'].map((content) => host.swapTrail({ path, content, mode: 0o600 }, undefined)),
      );
      expect(won.filter(Boolean)).toHaveLength(1);
      expect((await host.read([path])).get(path)).toEqual({ content: 'abc'[won.indexOf(true)], mode: 0o600 });
      await expect(host.swapTrail({ path: `${AUDIT}/../fence`, content: '', mode: 0o600 }, undefined)).rejects.toThrow(
        'is not in',
      );
      await changes.write([file('after')]);
      expect(await contentOf('after')).toBe('after');
    });

    test('files read back exactly, with their modes, and nothing lies beside them', async () => {
      const files = [
        file('empty', '', 0o600),
        file('it\'s "$(odd)" *\n-x', 'é\r\n\0\\n%s `id`\n\n', 0o640),
        file('deep/er/large', 'line\n'.repeat(60_000), 0o755),
      ];
      await changes.write(files);
      const paths = [at('absent'), ...files.map(({ path }) => path)];
      expect(await host.read(paths)).toEqual(new Map(files.map(({ path, ...state }) => [path, state])));
      expect(await host.digests(paths)).toEqual(new Map(files.map(({ path, content }) => [path, sha256(content)])));
      expect(await host.list(PLAYGROUND)).toEqual(['deep', 'empty', 'it\'s "$(odd)" *\n-x']);
    });

    test('any text reads back exactly, at any length, and cannot pass for another file', async () => {
      const unit = fc.constantFrom(
        '\0',
        '\\',
        '\\0',
        '\\c',
        '1',
        '%s',
        "'",
        '\n',
        '\r',
        'é',
        '😀',
        `\n==> ${at('0')} <==\n`,
      );
      const texts = fc.sample(fc.string({ unit }), { seed: 1, numRuns: 40 });
      const files = [...texts, 'x'.repeat(2 ** 15), 'é'.repeat(2 ** 16)].map((text, index) =>
        file(String(index), text),
      );
      await changes.write(files);
      const paths = files.map(({ path }) => path);
      expect(await host.read(paths)).toEqual(new Map(files.map(({ path, ...state }) => [path, state])));
      expect(await host.digests(paths)).toEqual(new Map(files.map(({ path, content }) => [path, sha256(content)])));
    });

    test('a read that fails leaves alone those made beside it', async () => {
      await changes.write([file('folder/a')]);
      const reads = ['absent', 'folder', 'folder/a', 'folder/a/b'].map((name) => contentOf(name).catch(() => 'failed'));
      expect(await Promise.all(reads)).toEqual([undefined, 'failed', 'folder/a', undefined]);
    });

    test('a write replaces both content and mode', async () => {
      await changes.write([file('a', 'a long first version', 0o644), file('a', 'short', 0o600)]);
      expect((await host.read([at('a')])).get(at('a'))).toEqual({ content: 'short', mode: 0o600 });
    });

    test('a folder is not read as a missing file, nor replaced by a file', async () => {
      await changes.write([file('folder/a')]);
      await expect(host.read([at('folder')])).rejects.toThrow();
      await expect(changes.write([file('folder')])).rejects.toThrow();
      expect(await contentOf('folder/a')).toBe('folder/a');
      expect(await host.list(PLAYGROUND)).toEqual(['folder']);
    });

    test('swap writes only over exactly the expected content', async () => {
      expect(await changes.swap(file('a', 'x'), '')).toBe(false);
      expect(await changes.swap(file('a', ''), undefined)).toBe(true);
      expect(await changes.swap(file('a', 'x'), undefined)).toBe(false);
      expect(await changes.swap(file('a', 'one\n'), '')).toBe(true);
      expect(await changes.swap(file('a', 'x'), 'one')).toBe(false);
      expect(await contentOf('a')).toBe('one\n');
    });

    test('of many swaps at once, exactly one wins', async () => {
      const rivals = Array.from({ length: 12 }, (_, index) => `rival ${index}`);
      const won = await Promise.all(rivals.map((rival) => changes.swap(file('a', rival), undefined)));
      expect(rivals.filter((_, index) => won[index])).toEqual([await contentOf('a')]);
    });

    test('an upload downloads as the same bytes', async () => {
      await changes.upload({ path: at('bin/a'), mode: 0o755, sha256: sha256(bytes) }, Readable.from([bytes]));
      await changes.upload({ path: at('bin/empty'), mode: 0o600 }, Readable.from([]));
      expect(sha256(await buffer(await host.download(at('bin/a'))))).toBe(sha256(bytes));
      expect((await host.read([at('bin/empty')])).get(at('bin/empty'))).toEqual({ content: '', mode: 0o600 });
      expect(await host.list(at('bin'))).toEqual(['a', 'empty']);
    });

    test('an upload with the wrong checksum, or whose source fails, leaves the old file', async () => {
      await changes.write([file('a', 'old')]);
      const target = { path: at('a'), mode: 0o755 };
      await expect(changes.upload({ ...target, sha256: sha256('other') }, Readable.from([bytes]))).rejects.toThrow();
      function* failing() {
        yield bytes;
        throw new Error('the source failed');
      }
      await expect(changes.upload(target, Readable.from(failing()))).rejects.toThrow('the source failed');
      // The host clears its draft away once it sees the input end, and nobody waits for that.
      await expect.poll(() => host.list(PLAYGROUND), { timeout: 60_000 }).toEqual(['a']);
      expect(await contentOf('a')).toBe('old');
    });

    test('a delivery appears whole and with its mode, and a corrupt one leaves the old file', async () => {
      const content = {
        sha256: sha256(bytes),
        size: bytes.length,
        open: (from = 0) => Readable.from([bytes.subarray(from)]),
      };
      const target = { path: at('a'), mode: 0o755 };
      await changes.write([file('a', 'old')]);
      await expect(changes.deliver(target, { ...content, sha256: sha256('other') })).rejects.toThrow();
      expect(await contentOf('a')).toBe('old');
      await changes.deliver(target, content);
      expect(sha256(await buffer(await host.download(at('a'))))).toBe(sha256(bytes));
      expect((await host.read([at('a')])).get(at('a'))?.mode).toBe(0o755);
      expect(await host.list(PLAYGROUND)).toEqual(['a']);
    });

    test('a stalled upload does not hold the lock, and is turned back if it was overtaken', async () => {
      const content = new PassThrough();
      const upload = changes.upload({ path: at('a'), mode: 0o644 }, content).catch((error: unknown) => error);
      // More than all buffers on the way can hold, so the host has begun to take it in.
      for (let sent = 0; sent < 30; sent++) await new Promise((taken) => content.write(bytes, taken));
      await host.fenced({ epoch: 5, attempt: 6 }).write([file('a', 'later')]);
      content.end();
      expect(await upload).toMatchObject({ kind: 'transient', problems: [{ name: 'Fenced' }] });
      expect(await contentOf('a')).toBe('later');
    });

    test('copy keeps the source, and move never overwrites', async () => {
      await changes.write([file('from/a', 'one'), file('taken')]);
      await changes.copy(at('from/a'), at('from/b'), 0o700);
      await expect(changes.copy(at('absent'), at('taken'), 0o644)).rejects.toThrow();
      await expect(changes.move(at('from/a'), at('taken'))).rejects.toThrow();
      await expect(changes.move(at('absent'), at('free'))).rejects.toThrow();
      await changes.move(at('from'), at('to'));
      expect(await host.list(PLAYGROUND)).toEqual(['taken', 'to']);
      expect([...(await host.read([at('to/a'), at('to/b'), at('taken')])).values()]).toEqual([
        { content: 'one', mode: 0o644 },
        { content: 'one', mode: 0o700 },
        { content: 'taken', mode: 0o644 },
      ]);
    });

    test('a link is followed by reads, can be repointed, and is removed without its target', async () => {
      await changes.write([file('a'), file('b', 'b', 0o600)]);
      await changes.link(at('current'), at('absent'));
      expect(await contentOf('current')).toBeUndefined();
      await changes.link(at('current'), at('b'));
      expect((await host.read([at('current')])).get(at('current'))).toEqual({ content: 'b', mode: 0o600 });
      await changes.remove([at('current')]);
      expect(await host.list(PLAYGROUND)).toEqual(['a', 'b']);
    });

    test('remove takes files and whole folders, and what is not there is no error', async () => {
      await changes.write([file('a/b/c'), file('ab'), file('d')]);
      await changes.folder(at('made'), 0o700);
      await changes.remove([at('a'), at('d'), at('no/such')]);
      expect(await host.list(PLAYGROUND)).toEqual(['ab', 'made']);
    });

    test('tokens are ordered by epoch and then attempt, as numbers', async () => {
      const claim = (epoch: number, attempt: number) => host.fenced({ epoch, attempt }).assert();
      await claim(9, 9);
      await claim(9, 10);
      await claim(9, 10);
      await expect(claim(9, 9)).rejects.toMatchObject({ kind: 'transient', problems: [{ name: 'Fenced' }] });
      await claim(10, 0);
      await expect(claim(9, 99)).rejects.toMatchObject({ kind: 'held', problems: [{ name: 'Fenced' }] });
      await claim(Number.MAX_SAFE_INTEGER, 0);
      await expect(claim(Number.MAX_SAFE_INTEGER - 1, 1)).rejects.toMatchObject({ kind: 'held' });
    });

    test('every change with a stale token is refused, and changes nothing', async () => {
      await host.fenced({ epoch: 6, attempt: 1 }).write([file('a', 'later')]);
      const stale = [
        () => changes.write([file('a', 'stale')]),
        () => changes.swap(file('a', 'stale'), 'later'),
        () => changes.upload({ path: at('a'), mode: 0o644 }, Readable.from([bytes])),
        () =>
          changes.deliver(
            { path: at('a'), mode: 0o644 },
            { sha256: sha256(''), size: 0, open: () => Readable.from([]) },
          ),
        () => changes.copy(at('a'), at('b'), 0o644),
        () => changes.move(at('a'), at('b')),
        () => changes.link(at('b'), at('a')),
        () => changes.folder(at('b'), 0o755),
        () => changes.remove([at('a')]),
        () => changes.service('slipway-contract.service', 'stop'),
        () => changes.script(`rm ${at('a')}`, {}, 5_000),
      ];
      for (const change of stale) {
        await expect(change()).rejects.toMatchObject({ kind: 'held', problems: [{ name: 'Fenced' }] });
      }
      expect(await host.list(PLAYGROUND)).toEqual(['a']);
      expect(await contentOf('a')).toBe('later');
    });
  });
}
