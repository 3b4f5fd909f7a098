// How a host worker reaches Temporal. The operator's own credential is never handed to a host.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { messageOf, refusal } from '../cluster/problem.ts';
import type { HostTemporal } from '../workers/host/settings.ts';
import type { TemporalServer } from '../workers/server/temporal-server.ts';

/** In a path, `{address}` stands for the host's. */
export interface HostCredentials {
  /** Where hosts reach the server, if not where the operator does. */
  temporalAddress?: string;
  tlsCert?: string;
  tlsKey?: string;
  apiKeyFile?: string;
}

async function textOf(pattern: string, address: string): Promise<string> {
  const path = pattern.replaceAll('{address}', address);
  const text = await readFile(path, 'utf8').catch((error: unknown) => {
    throw refusal(
      'HostWorker',
      `Cannot read ${path}: ${messageOf(error)}`,
      "Check the path. {address} stands for the host's.",
    );
  });
  if (text.trim() === '') throw refusal('HostWorker', `${path} is empty.`, "Put the host's Temporal credential in it.");
  return text;
}

function isPair(cert: string, key: string): boolean {
  try {
    return new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}

async function clientPair({ tlsCert, tlsKey }: HostCredentials, address: string) {
  if (tlsCert === undefined && tlsKey === undefined) return undefined;
  if (tlsCert === undefined || tlsKey === undefined) {
    throw refusal('HostWorker', 'A client certificate and its key go together.', 'Give both --tls-cert and --tls-key.');
  }
  const [cert, key] = await Promise.all([textOf(tlsCert, address), textOf(tlsKey, address)]);
  if (isPair(cert, key)) return { cert, key };
  throw refusal(
    'HostWorker',
    `${tlsCert} and ${tlsKey} are not a certificate and its key.`,
    'Give PEM files without a passphrase.',
  );
}

/** What is not `given` stays as it was `installed`. */
export async function hostTemporalOf(
  { connection, namespace }: TemporalServer,
  host: string,
  given: HostCredentials,
  installed?: HostTemporal,
): Promise<HostTemporal> {
  const address = given.temporalAddress?.trim() ?? installed?.address ?? connection.address;
  if (!/^(\[[\da-f:.]+\]|[\w.-]+):\d{1,5}$/i.test(address)) {
    throw refusal(
      'HostWorker',
      `${JSON.stringify(address)} is not a server's address.`,
      'Give --temporal-address as host:port.',
    );
  }
  const client = (await clientPair(given, host)) ?? installed?.tls?.client;
  const apiKey = given.apiKeyFile === undefined ? installed?.apiKey : (await textOf(given.apiKeyFile, host)).trim();
  const own = typeof connection.tls === 'object' && connection.tls !== null ? connection.tls : {};
  if ((own.clientCertPair ?? connection.apiKey) && !client && !apiKey) {
    throw refusal(
      'HostWorker',
      `Temporal asks for a credential, and ${host} has none of its own.`,
      'Give --tls-cert and --tls-key, or --api-key-file. Your own credential is never copied to a host.',
    );
  }
  const ca = own.serverRootCACertificate && Buffer.from(own.serverRootCACertificate).toString();
  const secure = Boolean(connection.tls) || client !== undefined || apiKey !== undefined;
  return { address, namespace, apiKey, tls: secure ? { serverName: own.serverNameOverride, ca, client } : undefined };
}
