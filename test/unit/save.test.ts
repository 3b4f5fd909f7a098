import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { save } from '../../cli/save.ts';

test('a write that fails halfway leaves no file to pass for a whole one, or to block the next try', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  function* halfway() {
    yield 'half of a key';
    throw new Error('no space left');
  }
  await expect(save(join(folder, 'backup.key'), halfway(), { mode: 0o600 })).rejects.toThrow(/key: no space left/);
  expect(readdirSync(folder)).toEqual([]);
});
