// What OpenSSH's configuration says of a destination. ssh itself reads it, so Include, Match and patterns mean the same.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { type Failure, messageOf, refusal } from '../../cluster/problem.ts';

/** Paths and commands still hold their `~` and `%` tokens. */
export interface SshConfig {
  host: string;
  port: number;
  user?: string;
  strict: boolean;
  connectTimeout?: number;
  hostKeyAlias?: string;
  knownHosts: string[];
  knownHostsCommand?: string;
  revokedHostKeys?: string;
  identityFiles: string[];
  identitiesOnly: boolean;
  identityAgent?: string;
  proxyJump?: string;
  proxyCommand?: string;
}

interface Destination {
  host: string;
  port?: number;
  user?: string;
}

const SYSTEM_CONFIG = '/etc/ssh/ssh_config';
const KNOWN_HOSTS = '~/.ssh/known_hosts';
const SYSTEM_KNOWN_HOSTS = '/etc/ssh/ssh_known_hosts';
const IDENTITY_FILES = ['~/.ssh/id_rsa', '~/.ssh/id_ecdsa', '~/.ssh/id_ed25519'];
/** ssh prints its own defaults like any other value. A last block sets this instead, which tells the two apart. */
const UNSET = 'slipway-unset';
/** `Match exec` may run anything. */
const TIMEOUT_MS = 20_000;

export function badSshConfig(address: string, fault: string, remedy: string): Failure {
  const reason = `The SSH configuration for ${address} ${fault}`;
  return refusal('SshConfig', reason, remedy, address);
}

export async function sshConfigOf(destination: Destination, address: string): Promise<SshConfig> {
  const own = join(homedir(), '.ssh', 'config');
  const files = [own, SYSTEM_CONFIG].filter((file) => existsSync(file));
  const text = await (files.length > 0 ? dump(destination, files) : Promise.resolve('')).catch((error: unknown) => {
    const missing = error instanceof Error && 'code' in error && error.code === 'ENOENT';
    if (missing && !files.includes(own)) return '';
    const said = error instanceof Error && 'stderr' in error ? String(error.stderr).trim() : '';
    throw badSshConfig(
      address,
      `cannot be read: ${said.replace(/\s*\n/g, '; ') || messageOf(error)}`,
      missing ? 'Install openssh-client.' : `Correct ${own} until "ssh -G ${destination.host}" works.`,
    );
  });
  const all = (key: string) =>
    text.split('\n').flatMap((line) => (line.startsWith(`${key} `) ? [line.slice(key.length + 1)] : []));
  const one = (key: string) => all(key).find((value) => value !== UNSET);
  // Several paths share a line, unquoted.
  const paths = (list: string) => list.split(/ (?=[/~%])/).filter((path) => path !== 'none');
  return {
    host: one('hostname') ?? destination.host,
    port: destination.port ?? Number(one('port') ?? 22),
    user: destination.user ?? one('user'),
    strict: one('stricthostkeychecking') === 'true',
    connectTimeout: Number(one('connecttimeout')) || undefined,
    hostKeyAlias: one('hostkeyalias'),
    knownHosts: [one('userknownhostsfile') ?? KNOWN_HOSTS, one('globalknownhostsfile') ?? SYSTEM_KNOWN_HOSTS].flatMap(
      paths,
    ),
    knownHostsCommand: one('knownhostscommand'),
    revokedHostKeys: one('revokedhostkeys'),
    identityFiles: text === '' ? IDENTITY_FILES : all('identityfile'),
    identitiesOnly: one('identitiesonly') === 'yes',
    identityAgent: one('identityagent'),
    proxyJump: one('proxyjump'),
    proxyCommand: one('proxycommand'),
  };
}

async function dump({ host, port, user }: Destination, files: string[]): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'slipway-ssh-config-'));
  try {
    const includes = files.map((file) => `Include "${file}"\n`).join('');
    await writeFile(join(folder, 'config'), `${includes}Host *\nUser ${UNSET}\nUserKnownHostsFile ${UNSET}\n`);
    const flags = [...(user === undefined ? [] : ['-l', user]), ...(port === undefined ? [] : ['-p', String(port)])];
    const args = ['-G', '-T', '-F', join(folder, 'config'), ...flags, '--', host];
    return (await promisify(execFile)('ssh', args, { timeout: TIMEOUT_MS })).stdout;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
