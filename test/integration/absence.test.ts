// A file counts as absent however the host's stat words that, and never because stat fails.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { filesOver } from '../../access/host/files.ts';
import { attempt } from '../lab/process.ts';

const folder = mkdtempSync(join(tmpdir(), 'slipway-absence-'));
afterAll(() => rmSync(folder, { recursive: true }));

/** The real stat, with its complaints passed through sed. */
function filesWith(rewording) {
  const stat = `#!/bin/sh\nPATH=/usr/bin stat "$@" 2>${folder}/said; code=$?; sed '${rewording}' ${folder}/said >&2; exit $code`;
  writeFileSync(join(folder, 'stat'), stat, { mode: 0o755 });
  async function run(script, args) {
    const output = await attempt('sh', ['-c', `PATH=${folder}:$PATH\n${script}`, 'sh', ...args]);
    return { ...output, stdout: Buffer.from(output.stdout) };
  }
  async function mustRun(script, args) {
    const { code, stdout, stderr } = await run(script, args);
    if (code !== 0) throw new Error(stderr);
    return stdout;
  }
  return filesOver({ address: 'host', attempt: run, run: mustRun });
}

test.each(['s/$/ (os error 2)/', 's/No such file or directory/it is gone/'])(
  'absence is seen after %s',
  async (rewording) => {
    const files = filesWith(rewording);
    for (const path of [`${folder}/none`, `${folder}/stat/none`]) {
      expect(await files.read([path])).toEqual(new Map());
      expect(await files.list(path)).toEqual([]);
    }
  },
);

test.each(['/none/s/: [^:]*$/: disk error/', 's/: [^:]*$/: disk error/'])(
  'a fault is no absence after %s',
  async (rewording) => {
    const files = filesWith(rewording);
    await expect(files.read([`${folder}/none`])).rejects.toThrow();
    await expect(files.list(`${folder}/none`)).rejects.toThrow(/^stat: [^\n]*none.: disk error\n$/);
  },
);
