// The sealing keys of one home, and how they are made, shared, rotated and removed.
import { randomBytes } from 'node:crypto';
import { realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { Failure } from '../../cluster/problem.ts';
import { privateFolder } from '../home/home.ts';
import { exclusively } from '../home/presence.ts';
import { createState, readState, replaceState } from '../home/state-file.ts';

export interface Key {
  id: string;
  secret: Buffer;
  /** Milliseconds since 1970. */
  createdAt?: number;
}

/** The first key seals. Any of them unseals. */
export type Keyring = [Key, ...Key[]];

const KEY_BYTES = 32;
const key = z.object({
  id: z.string().regex(/^[\w-]{1,64}$/),
  secret: z
    .base64()
    .transform((text) => Buffer.from(text, 'base64'))
    .refine((secret) => secret.length === KEY_BYTES),
  createdAt: z.int().min(0).max(8.64e15).optional(),
});
const file = z.object({
  format: z.literal(1),
  keys: z.tuple([key], key).refine((keys) => new Set(keys.map(({ id }) => id)).size === keys.length),
});

const REMEDY =
  'Restore it or upgrade Slipway. Failing that, move it away and run `slipway apply --take-over`: ' +
  'only the progress of earlier operations is sealed with it.';

const pathIn = (home: string) => join(home, 'keyring.json');
const refusal = (reason: string, remedy: string) => new Failure('refused', { name: 'Keyring', reason, remedy });

function newKey(): Key {
  return { id: randomBytes(8).toString('hex'), secret: randomBytes(KEY_BYTES), createdAt: Date.now() };
}

function stored(keyring: Keyring): object {
  return { format: 1, keys: keyring.map((each) => ({ ...each, secret: each.secret.toString('base64') })) };
}

/** Undefined if the home has none. */
export async function readKeyring(home: string): Promise<Keyring | undefined> {
  return (await readState(pathIn(home), file, REMEDY))?.keys;
}

/** For what would be of no use with a key that nobody else has. */
export async function existingKeyring(home: string): Promise<Keyring> {
  const keyring = await readKeyring(home);
  if (keyring) return keyring;
  const remedy = "Get your team's with `slipway keys import FILE`, or make the first with `slipway keys create`.";
  throw refusal(`There is no sealing key in ${home}.`, remedy);
}

/** False if there is one already. */
async function create(home: string, keyring: Keyring): Promise<boolean> {
  await createState(pathIn(await privateFolder(home)), stored(keyring));
  const found = await readKeyring(home);
  if (!found) throw refusal(`${pathIn(home)} is a link to a missing file.`, REMEDY);
  return found[0].id === keyring[0].id;
}

/** Makes the keyring on first use. Commands that start together get the same one. */
export async function openKeyring(home: string): Promise<Keyring> {
  if (!(await readKeyring(await privateFolder(home)))) await create(home, [newKey()]);
  return existingKeyring(home);
}

export async function createKeyring(home: string): Promise<Keyring> {
  if (!(await readKeyring(home)) && (await create(home, [newKey()]))) return existingKeyring(home);
  const remedy = 'Share it with `slipway keys export`, or add a new key with `slipway keys rotate`.';
  throw refusal(`${home} has a sealing key already.`, remedy);
}

async function change(home: string, edit: (keyring: Keyring) => Keyring): Promise<Keyring> {
  return exclusively(await privateFolder(home, 'keyring.lock'), async () => {
    const edited = edit(await existingKeyring(home));
    await replaceState(await realpath(pathIn(home)), stored(edited));
    return edited;
  });
}

export function rotateKeyring(home: string): Promise<Keyring> {
  return change(home, (keyring) => [newKey(), ...keyring]);
}

export function keyringText(keyring: Keyring): string {
  return `${JSON.stringify(stored(keyring))}\n`;
}

/** Undefined unless `keyringText` could have written it. */
export function parseKeyring(text: string): Keyring | undefined {
  try {
    return file.parse(JSON.parse(text.trim())).keys;
  } catch {
    return undefined;
  }
}

/** No key is lost. The imported sealing key takes over only if it is new here, so an old export undoes no rotation. */
export async function importKeyring(home: string, imported: Keyring): Promise<Keyring> {
  if (!(await readKeyring(home))) await create(home, imported);
  return change(home, (own) => {
    const clash = imported.find(({ id, secret }) => own.some((each) => each.id === id && !each.secret.equals(secret)));
    if (clash) throw refusal(`This home has another key named ${clash.id}.`, 'Export the keys again.');
    const without = (some: Key[], others: Key[]) => some.filter(({ id }) => !others.some((each) => each.id === id));
    const isNew = !own.some(({ id }) => id === imported[0].id);
    return isNew ? [...imported, ...without(own, imported)] : [...own, ...without(imported, own)];
  });
}

/** The keyring that `removeKey` would leave. */
export async function importExport(home: string, text: string): Promise<Keyring> {
  const imported = parseKeyring(text);
  if (imported) return importKeyring(home, imported);
  const reason = 'That is no export of sealing keys, or it is damaged, or a newer Slipway wrote it.';
  throw refusal(reason, 'Run `slipway keys export` again, and keep its output as UTF-8.');
}

export function withoutKey(keyring: Keyring, id: string): Keyring {
  const [first, ...rest] = keyring.filter((each) => each.id !== id);
  if (!first) throw refusal(`${id} is the only key.`, 'Run `slipway keys rotate` first.');
  if (rest.length + 1 < keyring.length) return [first, ...rest];
  throw refusal('No key has that id.', `The keys are ${keyring.map((each) => each.id).join(', ')}.`);
}

export function removeKey(home: string, id: string): Promise<Keyring> {
  return change(home, (keyring) => withoutKey(keyring, id));
}

/** An operation keeps the key that it started with, so that a rotation shuts out none of its workers and watchers. */
export function sealingWith(keyring: Keyring, id: string | undefined): Keyring {
  const first = keyring.find((each) => each.id === id) ?? keyring[0];
  return [first, ...keyring.filter((each) => each !== first)];
}
