// Who a host must prove to be: `ssh.hostKey`, else known_hosts, else the key pinned at first sight.
import { execFile } from 'node:child_process';
import { createHash, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { link, mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { type Failure, messageOf, refusal } from '../cluster/problem.ts';
import type { Hop } from './ssh-route.ts';

export interface TrustOptions {
  /** Slipway's state folder, which holds the pins. */
  home: string;
  /** By default, the files that OpenSSH reads. */
  knownHosts?: string[];
}

export interface HostKey {
  type: string;
  fingerprint: string;
}

export interface Trust {
  /** Key types to ask for first. A host has several keys, and only these can be checked. */
  types: string[];
  /** Synchronous, because ssh2 takes any promise for a yes. */
  objection(key: HostKey): Failure | undefined;
  /** To be called once the host has proved that it holds the key, and before it is sent any command. */
  remember(key: HostKey): Promise<void>;
}

const Pin = z.object({ format: z.literal(1), type: z.string(), fingerprint: z.string() });

/** From SSH's wire format, which starts with the type's name. */
export function hostKeyOf(blob: Buffer): HostKey {
  const digest = createHash('sha256').update(blob).digest('base64').replace(/=+$/, '');
  return { type: blob.toString('latin1', 4, 4 + blob.readUInt32BE(0)), fingerprint: `SHA256:${digest}` };
}

export async function trustFor(hop: Hop, options: TrustOptions): Promise<Trust> {
  const { address, port, hostKeyAlias } = hop;
  const host = (hostKeyAlias ?? hop.host).toLowerCase();
  const name = port === 22 || hostKeyAlias !== undefined ? host : `[${host}]:${port}`;
  const pinFile = join(options.home, 'host-keys', `${encodeURIComponent(host)}_${port}.json`);
  const files = options.knownHosts ?? hop.knownHosts;
  const unreadable = (file: string) => (error: unknown) => {
    const reason = `The host key of ${address} cannot be checked against ${file}: ${messageOf(error)}`;
    throw refusal('HostKeyStore', reason, `Repair ${file}, or set ssh.hostKey for this host.`, address);
  };
  const changed = (key: HostKey, wanted: string[], source: string) =>
    refusal(
      'HostKeyChanged',
      `The SSH host key of ${address} has changed: it shows ${key.fingerprint}, and ${source} has ${wanted.join(', ')}.`,
      'Someone may be intercepting the connection. If the host was reinstalled, read the fingerprint on its console ' +
        '(ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub) and set ssh.hostKey to it.',
      address,
    );

  const { hostKey } = hop;
  if (hostKey !== undefined) {
    // Here the pin is only a hint at the key's type, and a damaged one is replaced.
    const pin = await readPin(pinFile).catch(() => undefined);
    const pinned = pin?.fingerprint === hostKey;
    return {
      types: pinned ? [pin.type] : [],
      objection: (key) => (key.fingerprint === hostKey ? undefined : changed(key, [hostKey], 'ssh.hostKey')),
      remember: async (key) => (pinned ? undefined : writePin(pinFile, key, rename)),
    };
  }

  const listed = (await Promise.all(files.map((file) => lookUp(name, file).catch(unreadable(file))))).flat();
  const known = listed.filter((entry) => !entry.revoked);
  const pin = known.length > 0 ? undefined : await readPin(pinFile).catch(unreadable(pinFile));
  const trusted = pin ? [{ ...pin, file: pinFile }] : known;
  return {
    types: trusted.map((entry) => entry.type),
    objection(key) {
      const revoked = listed.find((entry) => entry.revoked && entry.fingerprint === key.fingerprint);
      if (revoked) {
        const reason = `The SSH host key of ${address}, ${key.fingerprint}, is revoked in ${revoked.file}.`;
        return refusal('HostKeyRevoked', reason, 'Give the host a new key.', address);
      }
      const wanted = trusted.map((entry) => entry.fingerprint);
      if (wanted.includes(key.fingerprint)) return undefined;
      if (trusted[0]) return changed(key, wanted, trusted[0].file);
      if (!hop.strict) return undefined;
      return refusal(
        'HostKeyUnknown',
        `The SSH host key of ${address}, ${key.fingerprint}, is not known, and ssh.hostKeys or StrictHostKeyChecking is strict.`,
        `Check the fingerprint on the host's console, then set ssh.hostKey to it or add ${name} to ~/.ssh/known_hosts.`,
        address,
      );
    },
    async remember(key) {
      if (trusted.length > 0) return;
      // Of two first sights at once, link() lets only one win, and the other must agree with it.
      await writePin(pinFile, key, link).catch(async (error: unknown) => {
        const first = await readPin(pinFile);
        if (!first) throw error;
        if (first.fingerprint !== key.fingerprint) throw changed(key, [first.fingerprint], pinFile);
      });
    },
  };
}

/** ssh-keygen knows hashed names, patterns and ports. Certificate authorities are left out: ssh2 has no certificates. */
async function lookUp(name: string, file: string): Promise<(HostKey & { file: string; revoked: boolean })[]> {
  if (!existsSync(file)) return [];
  const found = await new Promise<string>((resolve, reject) => {
    execFile('ssh-keygen', ['-F', name, '-f', file], (error, stdout, stderr) => {
      if (!error || error.code === 1) resolve(stdout);
      else
        reject(new Error(error.code === 'ENOENT' ? 'ssh-keygen is missing (install openssh-client).' : stderr.trim()));
    });
  });
  return [...found.matchAll(/^[ \t]*(@revoked[ \t]+)?[^#@\s]\S*[ \t]+\S+[ \t]+(AAAA\S{4,})/gm)].map(
    ([, revoked, key = '']) => ({ ...hostKeyOf(Buffer.from(key, 'base64')), file, revoked: revoked !== undefined }),
  );
}

async function readPin(file: string): Promise<HostKey | undefined> {
  const text = await readFile(file, 'utf8').catch((error: unknown) => {
    if (error instanceof Error && 'code' in error && error.code === 'ENOENT') return undefined;
    throw error;
  });
  if (text === undefined) return undefined;
  const pin = Pin.safeParse(JSON.parse(text));
  if (!pin.success) throw new Error('it is damaged, or a newer Slipway wrote it.');
  return pin.data;
}

async function writePin(file: string, key: HostKey, install: typeof link): Promise<void> {
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  const draft = `${file}.${randomUUID()}`;
  await writeFile(draft, `${JSON.stringify({ format: 1, ...key })}\n`, { mode: 0o600, flush: true });
  await install(draft, file).finally(() => rm(draft, { force: true }));
}
