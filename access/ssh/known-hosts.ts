// What OpenSSH knows of a host's keys. ssh-keygen does the matching, so hashed names and patterns mean the same.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

export interface HostKey {
  type: string;
  fingerprint: string;
}

export interface Entry extends HostKey {
  marker?: '@revoked' | '@cert-authority';
  source: string;
}

const COMMAND_MS = 20_000;

/** From SSH's wire format, which starts with the type's name. */
export function hostKeyOf(blob: Buffer): HostKey {
  const digest = createHash('sha256').update(blob).digest('base64').replace(/=+$/, '');
  return { type: blob.toString('latin1', 4, 4 + blob.readUInt32BE(0)), fingerprint: `SHA256:${digest}` };
}

/** Exit code 1 means that nothing was found, or that a key is revoked. */
function keygen(...args: string[]): Promise<{ said: string; found: boolean }> {
  return new Promise((resolve, reject) => {
    execFile('ssh-keygen', args, (error, said, stderr) => {
      if (!error || error.code === 1) resolve({ said, found: !error });
      else
        reject(new Error(error.code === 'ENOENT' ? 'ssh-keygen is missing (install openssh-client).' : stderr.trim()));
    });
  });
}

async function inFile<T>(content: string, use: (path: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'slipway-host-keys-'));
  try {
    await writeFile(join(folder, 'keys'), content);
    return await use(join(folder, 'keys'));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

export async function lookUp(name: string, file: string, source = file): Promise<Entry[]> {
  if (!existsSync(file)) return [];
  // Its lines would match no name, and every host would pass for a new one.
  if (/^\uFEFF|\0/.test(await readFile(file, 'utf8')))
    throw new Error('it is not plain text. Save it as UTF-8, without a byte order mark.');
  const lines = (await keygen('-F', name, '-f', file)).said.split('\n').filter((line) => /^\s*[^#\s]/.test(line));
  return lines.map((line) => {
    const [, marker, key] =
      /^\s*(?:(@revoked|@cert-authority)\s+)?[^@\s]\S*\s+\S+\s+(AAAA[\w+/=]{4,})(?:\s|$)/.exec(line) ?? [];
    if (key === undefined) throw new Error(`a line for ${name} holds no key that can be decoded.`);
    return { ...hostKeyOf(Buffer.from(key, 'base64')), marker: marker as Entry['marker'], source };
  });
}

/** Runs a KnownHostsCommand as ssh does: without a key to learn the order of the types, and then with the one shown. */
export async function askCommand(command: string[], name: string, blob?: Buffer): Promise<Entry[]> {
  const { type = 'NONE', fingerprint = 'NONE' } = blob ? hostKeyOf(blob) : {};
  const tokens: Record<string, string> = {
    H: name,
    I: blob ? 'HOSTNAME' : 'ORDER',
    f: fingerprint,
    t: type,
    K: blob?.toString('base64') ?? 'NONE',
  };
  const [program = '', ...args] = command.map((word) =>
    word.replace(/%([HIftK])/g, (_, letter: string) => tokens[letter] ?? ''),
  );
  const { stdout } = await promisify(execFile)(program, args, { timeout: COMMAND_MS });
  return inFile(stdout, (path) => lookUp(name, path, 'KnownHostsCommand'));
}

/** The file of RevokedHostKeys is a key revocation list, or has a public key on each line. */
export async function isRevokedIn(file: string, blob: Buffer): Promise<boolean> {
  const [list, key] = [await readFile(file, 'latin1'), blob.toString('base64')];
  if (list.startsWith('SSHKRL'))
    return inFile(`${hostKeyOf(blob).type} ${key}\n`, async (path) => !(await keygen('-Q', '-f', file, path)).found);
  if (list.includes('\0')) throw new Error('it is not plain text.');
  return list.split('\n').some((line) => !line.trimStart().startsWith('#') && line.split(/\s/).includes(key));
}
