// Who a host must prove to be: `ssh.hostKey`, else what ssh knows, else the home's pin, else the cluster's record.
import { randomUUID } from 'node:crypto';
import { link, mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { type Failure, messageOf, refusal } from '../../cluster/problem.ts';
import { askCommand, type Entry, type HostKey, hostKeyOf, isRevokedIn, lookUp } from './known-hosts.ts';
import type { Hop } from './route.ts';

export interface TrustOptions {
  /** Slipway's state folder, which holds the pins. */
  home: string;
  /** By default, the files that OpenSSH reads. */
  knownHosts?: string[];
  /** The fingerprint that a trusted control-plane host has recorded for an address. */
  recorded?: (address: string) => Promise<string | undefined>;
}

export interface Trust {
  /** Key types to ask for first. A host has several keys, and only these can be checked. */
  types: string[];
  /** Those that it may show. */
  fingerprints: string[];
  /** Nothing is known of the host, so a person may accept the key that it shows. */
  isNew: boolean;
  objection(blob: Buffer): Promise<Failure | undefined>;
  /** To be called once the host has proved that it holds the key, or a person has accepted it. */
  remember(key: HostKey): Promise<void>;
}

const Pin = z.object({ format: z.literal(1), type: z.string(), fingerprint: z.string() });

export async function trustFor(hop: Hop, options: TrustOptions): Promise<Trust> {
  const { address, port, hostKeyAlias, hostKey, knownHostsCommand, revokedHostKeys } = hop;
  const host = (hostKeyAlias ?? hop.host).toLowerCase();
  const name = port === 22 || hostKeyAlias !== undefined ? host : `[${host}]:${port}`;
  const pinFile = join(options.home, 'host-keys', `${encodeURIComponent(host)}_${port}.json`);
  const unreadable = (source: string) => (error: unknown) => {
    const reason = `The host key of ${address} cannot be checked against ${source}: ${messageOf(error)}`;
    throw refusal('HostKeyStore', reason, `Repair ${source}.`, address);
  };
  const changed = (key: HostKey, wanted: string[], source: string) =>
    refusal(
      'HostKeyChanged',
      `The SSH host key of ${address} has changed: it shows ${key.fingerprint}, and ${source} has ${wanted.join(', ')}.`,
      'Someone may be intercepting the connection. If the host was reinstalled, read the fingerprint on its console ' +
        '(ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub) and set ssh.hostKey to it.',
      address,
    );
  const inFiles = async (wanted: string) =>
    (
      await Promise.all(
        (options.knownHosts ?? hop.knownHosts).map((file) => lookUp(wanted, file).catch(unreadable(file))),
      )
    ).flat();
  const fromCommand = async (blob?: Buffer) =>
    knownHostsCommand ? askCommand(knownHostsCommand, name, blob).catch(unreadable('KnownHostsCommand')) : [];
  const plain = (entries: Entry[]) => entries.filter(({ marker }) => marker === undefined);

  const [own, portless, commanded] = await Promise.all([
    inFiles(name),
    name === host ? [] : inFiles(host),
    fromCommand(),
  ]);
  const authority = [...own, ...commanded].find(({ marker }) => marker === '@cert-authority');
  // Beside ssh.hostKey the pin is only a hint at the key's type, and a damaged one is replaced.
  const pin = await readPin(pinFile).catch(hostKey === undefined ? unreadable(pinFile) : () => undefined);

  /** Without a type, where only a fingerprint is known. */
  async function expected(): Promise<(Partial<HostKey> & Pick<Entry, 'fingerprint' | 'source'>)[]> {
    if (hostKey !== undefined)
      return [{ ...(pin?.fingerprint === hostKey && pin), fingerprint: hostKey, source: 'ssh.hostKey' }];
    const known = plain([...own, ...commanded]);
    if (known.length > 0) return known;
    if (pin && !authority) return [{ ...pin, source: pinFile }];
    const fingerprint = await options.recorded?.(address);
    return fingerprint === undefined ? [] : [{ fingerprint, source: "the cluster's record" }];
  }
  const trusted = await expected();

  function unknown({ fingerprint }: HostKey): Failure {
    const signed = authority ? ` ${authority.source} asks for a certificate, which Slipway cannot check.` : '';
    const others =
      hop.hostKeys === 'ask' && !authority
        ? ' Or accept it at a terminal, where `slipway host-keys` prints the pins for the file. `ssh.hostKeys: accept-new` accepts any key unseen.'
        : '';
    return refusal(
      'HostKeyUnknown',
      `The SSH host key of ${address}, ${fingerprint}, is not known.${signed}`,
      `Check the fingerprint on the host's console, then set ssh.hostKey to it or add ${name} to ~/.ssh/known_hosts.${others}`,
      address,
    );
  }

  return {
    types: (trusted.length > 0 ? trusted : plain(portless)).flatMap(({ type }) => type ?? []),
    fingerprints: trusted.map(({ fingerprint }) => fingerprint),
    isNew: trusted.length === 0 && !authority,
    async objection(blob) {
      const key = hostKeyOf(blob);
      const isIt = ({ fingerprint }: { fingerprint: string }) => fingerprint === key.fingerprint;
      const live = await fromCommand(blob);
      const listed = revokedHostKeys && (await isRevokedIn(revokedHostKeys, blob).catch(unreadable(revokedHostKeys)));
      const revoker = listed
        ? revokedHostKeys
        : [...own, ...portless, ...live].find((entry) => entry.marker === '@revoked' && isIt(entry))?.source;
      if (revoker !== undefined) {
        const reason = `The SSH host key of ${address}, ${key.fingerprint}, is revoked in ${revoker}.`;
        return refusal('HostKeyRevoked', reason, 'Give the host a new key.', address);
      }
      const wanted = hostKey === undefined && plain(live).length > 0 ? [...plain(own), ...plain(live)] : trusted;
      if (wanted.some(isIt)) return undefined;
      if (wanted[0])
        return changed(
          key,
          wanted.map(({ fingerprint }) => fingerprint),
          wanted[0].source,
        );
      return plain(portless).some(isIt) || (hop.hostKeys === 'accept-new' && !authority) ? undefined : unknown(key);
    },
    async remember(key) {
      if (
        trusted.some(({ type }) => type !== undefined) ||
        plain(portless).some(({ fingerprint }) => fingerprint === key.fingerprint)
      )
        return;
      if (trusted.length > 0) return writePin(pinFile, key, rename);
      // Of two first sights at once, link() lets only one win, and the other must agree with it.
      await writePin(pinFile, key, link).catch(async (error: unknown) => {
        const first = await readPin(pinFile);
        if (!first) throw error;
        if (first.fingerprint !== key.fingerprint) throw changed(key, [first.fingerprint], pinFile);
      });
    },
  };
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
