// Looks for keys and tokens where none may be.
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { LabHost } from '../lab/index.ts';
import type { Operator } from './operator.ts';

const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY-----\n([^-]+)-----END/g;
const BOOTSTRAP_TOKEN = /(?<![\w.])[a-z0-9]{6}\.[a-z0-9]{16}(?![\w.])/;

/** The bodies of the PEM private keys in a text, also of those that a kubeconfig embeds. */
export function keysIn(text: string): string[] {
  const embedded = [...text.matchAll(/client-key-data: (\S+)/g)].map(([, data = '']) => atob(data));
  return [...[text, ...embedded].join('\n').matchAll(PRIVATE_KEY)].map(([, body = '']) => body.trim());
}

export async function keysOn(hosts: LabHost[]): Promise<string[]> {
  const texts = hosts.map((host) => host.sh('find /etc/kubernetes /var/lib/kubelet/pki -type f -exec cat {} +'));
  return (await Promise.all(texts)).flatMap(keysIn);
}

/** The bytes themselves, and what they become in base64 at each of the three offsets. */
function spellings(bytes: Buffer): Buffer[] {
  const encoded = [0, 1, 2].map((skip) => bytes.subarray(skip).toString('base64').slice(0, -4));
  return [bytes, ...encoded.map((text) => Buffer.from(text))];
}

/** Both pieces are from near a key's end, past the header and the modulus, which are no secret. */
function piecesOf(body: string): Buffer[] {
  return [Buffer.from(body.split('\n').at(-2) ?? body), Buffer.from(body, 'base64').subarray(-80, -48)];
}

/** The kinds of secret that `content` holds. */
export function secretsIn(content: Buffer, keys: string[]): string[] {
  const holds = (piece: Buffer) => spellings(piece).some((spelling) => content.includes(spelling));
  const token = BOOTSTRAP_TOKEN.exec(content.toString('latin1'))?.[0];
  return [
    ...(holds(Buffer.from(' PRIVATE KEY-----')) ? ['a PEM private key'] : []),
    ...([...new Set(keys)].flatMap(piecesOf).some(holds) ? ['a known key'] : []),
    ...(token ? [`the token ${token}`] : []),
  ];
}

/** Every file in the operator's homes, present and lost, and the output of every command. */
export async function tracesOf(operator: Operator): Promise<{ name: string; content: Buffer }[]> {
  const traces = operator.commands.map(({ title, output }) => ({ name: title, content: Buffer.from(output) }));
  for (const home of [...operator.lostHomes, operator.home]) {
    for (const entry of await readdir(home, { recursive: true, withFileTypes: true })) {
      const name = join(entry.parentPath, entry.name);
      if (entry.isFile()) traces.push({ name, content: await readFile(name) });
    }
  }
  return traces;
}
