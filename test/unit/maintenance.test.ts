import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { scriptOf } from '../../cli/script.ts';
import { unfinishedRound } from '../../cluster/maintenance.ts';

const folder = mkdtempSync(join(tmpdir(), 'slipway-script-'));
afterAll(() => rmSync(folder, { recursive: true }));

function saved(content: string | Buffer): string {
  const path = join(folder, 'my patch.sh');
  writeFileSync(path, content);
  return path;
}

test('a script with a byte order mark and Windows line ends is the same script', async () => {
  expect((await scriptOf(saved('\uFEFF#!/bin/sh\r\ntrue\r\n'))).text).toBe('#!/bin/sh\ntrue\n');
});

test.each([
  [' \n', 'is empty'],
  [Buffer.from('true', 'utf16le'), 'not UTF-8'],
  ['#'.repeat(65_537), '64 KiB'],
])('a script that cannot be meant is refused (%#)', async (content, words) => {
  await expect(scriptOf(saved(content))).rejects.toThrow(words);
});

test('several words are a command, and one word that names no file is refused', async () => {
  expect(await scriptOf('patch --token=abc')).toEqual({
    text: 'patch --token=abc',
    title: 'the command `patch ...`',
  });
  await expect(scriptOf(join(folder, 'misspelt.sh'))).rejects.toThrow('cannot be read');
});

const open = { id: 'r1', task: 'reboot', operation: 'op1', epoch: 1, ended: false };
const ended = { ...open, ended: true };

test.each([
  ['there is none', [undefined], undefined, undefined],
  ['it is open', [undefined, open], undefined, 'r1'],
  ['a host missed its end', [open, ended], undefined, undefined],
  ['it ended, but its operation was killed before it could say so', [ended], { operation: 'op1' }, 'r1'],
  ['another task has come since', [open, { ...open, id: 'r2', task: 'patch', epoch: 2 }], undefined, undefined],
])('the round to carry on when %s', (_, copies, claim, wanted) => {
  expect(unfinishedRound(copies, 'reboot', claim)).toBe(wanted);
});
