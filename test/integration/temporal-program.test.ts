import { createHash } from 'node:crypto';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findTemporal, installTemporal, PLATFORM } from '../../workers/server/temporal-program.ts';
import { command } from '../lab/process.ts';
import { listen } from './sandbox.ts';

test('the program is installed from a URL or a file, then found, and never from another archive', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'slipway-temporal-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'LICENSE'), 'text');
  writeFileSync(join(folder, 'temporal'), '#!/bin/sh\necho running\n');
  await command('tar', ['-czf', 'cli.tar.gz', 'LICENSE', 'temporal'], { cwd: folder });
  const archive = readFileSync(join(folder, 'cli.tar.gz'));
  const server = createServer(({ url }, response) => response.end(url === '/cut' ? archive.subarray(0, -1) : archive));
  onTestFinished(() => void server.close());
  const mirror = `http://127.0.0.1:${await listen(server)}`;
  const release = { version: '1.0.0', checksums: { [PLATFORM]: createHash('sha256').update(archive).digest('hex') } };
  const env = { SLIPWAY_HOME: join(folder, 'home') };

  await expect(installTemporal(env, `${mirror}/cut`, release)).rejects.toThrow('SHA-256');
  await expect(installTemporal(env, `${mirror}/whole`)).rejects.toThrow('SHA-256');
  await expect(findTemporal(env)).rejects.toMatchObject({
    problems: [{ remedy: expect.stringContaining('slipway install-temporal') }],
  });
  for (const from of [`${mirror}/whole`, join(folder, 'cli.tar.gz')]) {
    expect(await installTemporal(env, from, release)).toBe(await findTemporal(env));
    expect(await command(await findTemporal(env), [])).toBe('running\n');
    expect(readdirSync(join(env.SLIPWAY_HOME, 'bin'))).toEqual(['temporal']);
    rmSync(env.SLIPWAY_HOME, { recursive: true });
  }
});
