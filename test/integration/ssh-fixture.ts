// Importing this gives a test file one sshd, and each of its tests a clean host and state folder.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, expect, vi } from 'vitest';
import { hostOver } from '../../access/host/connect.ts';
import { hostPool } from '../../access/pool.ts';
import { askWith } from '../../access/prompt.ts';
import { type SshOptions, sshTransport } from '../../access/ssh/transport.ts';
import { STATE } from '../../cluster/paths.ts';
import type { SshSettings } from '../../cluster/spec.ts';
import { PLAYGROUND as P } from '../contract/host.ts';
import { command } from '../lab/process.ts';
import { relay, sshSandbox } from './sandbox.ts';

export const address = '10.0.0.1';
export const token = { epoch: 1, attempt: 1 };
export const patiently = { timeout: 60_000 };
export let box: Awaited<ReturnType<typeof sshSandbox>>;
export let home: string;
export const cleanUps: (() => unknown)[] = [];

beforeAll(async () => void (box = await sshSandbox()));
afterAll(() => box.stop());
beforeEach(async () => {
  home = mkdtempSync(join(tmpdir(), 'slipway-ssh-'));
  // Keeps the developer's own ~/.ssh and agent out.
  vi.stubEnv('HOME', home);
  vi.stubEnv('SSH_AUTH_SOCK', '');
  await box.sh(`rm -rf ${P} ${STATE}`);
});
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0)) await cleanUp();
  askWith(undefined);
  vi.unstubAllEnvs();
  rmSync(home, { recursive: true });
});

export const key = (name: string) => box.outside(`/run/keys/${name}`);
export const publicKey = (name: string) => readFileSync(key(`${name}.pub`), 'utf8');
export const fingerprint = async (name: string) =>
  (await command('ssh-keygen', ['-lf', key(`${name}.pub`)])).split(' ')[1];
export const knownHosts = () => join(home, 'known_hosts');
export const target = (ssh: Partial<SshSettings> = {}) => ({
  address,
  ssh: {
    host: '127.0.0.1',
    port: box.port,
    user: 'root',
    keyFile: key('user'),
    hostKeys: 'accept-new' as const,
    ...ssh,
  },
});
export function transport(ssh: Partial<SshSettings> = {}) {
  const made = sshTransport(target(ssh), { home, knownHosts: [knownHosts()] });
  cleanUps.push(() => made.close());
  return made;
}
export const host = (ssh: Partial<SshSettings> = {}) => hostOver(transport(ssh));
export function pool(options: Partial<SshOptions> = {}) {
  const made = hostPool({ home, ...options });
  cleanUps.push(() => made.close());
  return (ssh: Partial<SshSettings> = {}) => made.host(target(ssh));
}
export async function wire() {
  const made = await relay(box.port);
  cleanUps.push(() => made.close());
  return made;
}
export const failure = (kind: string, name: string, reason = '', remedy = '') => ({
  kind,
  problems: [{ name, host: address, reason: expect.stringContaining(reason), remedy: expect.stringContaining(remedy) }],
});
