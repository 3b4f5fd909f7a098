// Files in the age format (age-encryption.org/v1), which the standard `age` program opens too.
import { createHash } from 'node:crypto';
import { open } from 'node:fs/promises';
import { ReadableStream } from 'node:stream/web';
import type { Stanza } from 'age-encryption';
import { Failure, messageOf, refusal } from '../../cluster/problem.ts';

/** Every command loads the activities, and few need this. */
const library = () => import('age-encryption');

const MAGIC = 'age-encryption.org/v1\n';
const CHUNK_BYTES = 64 * 1024;
/** A header line that age itself passes over. It tells someone who lacks the key which one to look for. */
const KEY_STANZA = 'slipway-key';

export const GIVE_A_BACKUP = 'Give a file that `slipway backup` wrote.';

export function badBackup(reason: string, remedy = 'Use another copy of it, or an earlier backup.'): Failure {
  return refusal('Backup', reason, remedy);
}

export function keyIdOf(recipient: string): string {
  return createHash('sha256').update(recipient).digest('hex').slice(0, 16);
}

/** `identity` is the text of a key file, laid out as `age-keygen` does. `recipient` is its public half. */
export async function newBackupKey(): Promise<{ identity: string; recipient: string }> {
  const { generateX25519Identity, identityToRecipient } = await library();
  const secret = await generateX25519Identity();
  const recipient = await identityToRecipient(secret);
  return { identity: `# public key: ${recipient}\n# key id: ${keyIdOf(recipient)}\n${secret}\n`, recipient };
}

interface Key {
  secret: string;
  recipient: string;
}

async function keysIn(identityFileText: string): Promise<[Key, ...Key[]]> {
  // The library's messages quote the key, so none is passed on.
  const remedy = 'Give the file that holds the secret key: a line that starts with AGE-SECRET-KEY-.';
  const lines = identityFileText.split(/[\r\n]/).map((line) => line.trim().toUpperCase());
  const [first, ...others] = lines.filter((line) => line.startsWith('AGE-SECRET-KEY-'));
  if (first === undefined) throw badBackup('The key file holds no secret key.', remedy);
  const { identityToRecipient } = await library();
  const keyOf = async (secret: string) => ({ secret, recipient: await identityToRecipient(secret) });
  try {
    return await Promise.all([keyOf(first), ...others.map(keyOf)]);
  } catch {
    throw badBackup('A secret key in the key file is mistyped or cut short.', remedy);
  }
}

/** The public half of the file's first key. */
export async function recipientOf(identityFileText: string): Promise<string> {
  const [first] = await keysIn(identityFileText);
  return first.recipient;
}

export async function* encrypt(recipients: string[], clear: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const { Encrypter, Stanza } = await library();
  const encrypter = new Encrypter();
  try {
    for (const recipient of recipients) encrypter.addRecipient(recipient);
  } catch {
    throw badBackup('The backup key is not an age public key.', 'Give the public half, which starts with age1.');
  }
  encrypter.addRecipient({
    wrapFileKey: () => [new Stanza([KEY_STANZA, ...recipients.map(keyIdOf)], new Uint8Array())],
  });
  yield* await encrypter.encrypt(ReadableStream.from(clear));
}

async function unlock(path: string, sealed: AsyncIterable<Uint8Array>, identityFileText: string) {
  const keys = await keysIn(identityFileText);
  const decrypter = new (await library()).Decrypter();
  for (const { secret } of keys) decrypter.addIdentity(secret);
  // Identities are tried in order, so this one is reached only if no key fits.
  decrypter.addIdentity({
    unwrapFileKey(stanzas: Stanza[]) {
      const given = keys.map(({ recipient }) => keyIdOf(recipient));
      const wanted = stanzas.find(({ args }) => args[0] === KEY_STANZA)?.args.slice(1);
      if (wanted?.some((id) => given.includes(id))) return null;
      throw badBackup(
        `Wrong key: ${path} is encrypted to ${wanted ? `key ${wanted.join(' or ')}` : 'another key'}, not to ${given.join(' or ')}.`,
        'Give the key file that belongs to this backup.',
      );
    },
  });
  try {
    return await decrypter.decrypt(ReadableStream.from(sealed));
  } catch (error) {
    throw error instanceof Failure ? error : badBackup(`${path} is cut short or damaged in its header.`);
  }
}

/** Yields only authenticated bytes, and ends normally only if the file is whole. */
export async function* decrypt(path: string, identityFileText: string): AsyncGenerator<Uint8Array> {
  const unreadable = (error: unknown): never => {
    throw badBackup(`Cannot read ${path}: ${messageOf(error)}`, 'Check the path and its permissions.');
  };
  const file = await open(path).catch(unreadable);
  try {
    const { buffer, bytesRead } = await file.read(Buffer.alloc(MAGIC.length), 0, MAGIC.length, 0).catch(unreadable);
    if (!MAGIC.startsWith(buffer.toString('latin1', 0, bytesRead))) {
      throw badBackup(`${path} is not a Slipway backup.`, GIVE_A_BACKUP);
    }
    const { size } = await file.stat();
    const clear = await unlock(path, file.createReadStream({ start: 0, autoClose: false }), identityFileText);
    let done = 0;
    try {
      for await (const chunk of clear) {
        done += chunk.length;
        yield chunk;
      }
    } catch {
      // age marks its last chunk, so a cut shows as a last chunk that fails or has an impossible length.
      throw isLastChunk(() => clear.size(size) - done)
        ? badBackup(`${path} is cut short, or damaged at its very end.`)
        : badBackup(`${path} is damaged, after about ${done} of its ${size} bytes.`);
    }
  } finally {
    await file.close();
  }
}

function isLastChunk(bytesLeft: () => number): boolean {
  try {
    return bytesLeft() <= CHUNK_BYTES;
  } catch {
    return true;
  }
}
