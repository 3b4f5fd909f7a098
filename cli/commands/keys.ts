import { createReadStream } from 'node:fs';
import { Option } from 'commander';
import { messageOf, refusal } from '../../cluster/problem.ts';
import { moment } from '../../cluster/words.ts';
import type { Keyring } from '../../workers/codec/keyring.ts';
import { homeOf } from '../../workers/home/home.ts';
import { type Commands, valueOption } from '../command.ts';
import { confirm } from '../confirm.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { assertNoTerminal, save, STANDARD_OUTPUT } from '../save.ts';
import { columns } from '../views/text.ts';

const MAX_BYTES = 1024 * 1024;
const SHARE = 'Give it to the workers and your teammates: `slipway keys export`, then `slipway keys import` there.';

const load = () => import('../../workers/codec/keyring.ts');
const home = () => homeOf(process.env);

function show(call: Invocation, keyring: Keyring, ...notes: string[]): number {
  const keys = keyring.map(({ id, createdAt }, index) => ({ id, createdAt, seals: index === 0 }));
  const rows = keys.map(({ id, createdAt, seals }) => [
    id,
    createdAt === undefined ? '-' : moment(createdAt),
    seals ? 'new operations' : 'earlier operations',
  ]);
  call.output.result('Keys', { keys }, columns([['KEY', 'CREATED', 'FOR'], ...rows]));
  call.output.note(notes);
  return EXIT.done;
}

/** The argument is never quoted: it could be the keys themselves, pasted in place of a file's name. */
async function readExport(file: string): Promise<string> {
  const remedy = 'Give the file that `slipway keys export` wrote, or - for standard input.';
  let bytes = Buffer.alloc(0);
  try {
    const stream: AsyncIterable<Buffer> = file === '-' ? process.stdin : createReadStream(file);
    for await (const chunk of stream) {
      bytes = Buffer.concat([bytes, chunk]);
      if (bytes.length > MAX_BYTES) throw new Error('it is larger than 1 MiB');
    }
  } catch (error) {
    const [cause = ''] = messageOf(error).split(', ');
    throw refusal('Keyring', `Cannot read the keys: ${cause}.`, remedy);
  }
  return bytes.toString();
}

async function importKeys(call: Invocation, _flags: unknown, [file = '-']: string[]): Promise<number> {
  return show(call, await (await load()).importExport(home(), await readExport(file)));
}

async function exportKeys(call: Invocation, { out }: { out?: string }): Promise<number> {
  const { existingKeyring, keyringText } = await load();
  const content = keyringText(await existingKeyring(home()));
  if (out === STANDARD_OUTPUT) assertNoTerminal('--out');
  if (out !== undefined) {
    const path = await save(out, content, { mode: 0o600 });
    call.output.result('KeyExport', { path }, [`Wrote ${path}. Guard it as you do the workers' SSH key.`]);
  } else if (process.stdout.isTTY) {
    throw refusal('Keyring', 'Sealing keys are not printed on a terminal.', 'Give --out FILE, or a pipe.');
  } else call.output.content('KeyExport', {}, content);
  return EXIT.done;
}

async function remove(call: Invocation, { yes }: { yes?: boolean }, [word = '']: string[]): Promise<number> {
  const { existingKeyring, removeKey, withoutKey } = await load();
  const keyring = await existingKeyring(home());
  const id = keyring.find((key) => key.id.toLowerCase() === word.trim().toLowerCase())?.id ?? word;
  withoutKey(keyring, id);
  if (!yes) await confirm({ text: `Operations sealed with ${id} can then no longer be read or run here. Remove it?` });
  return show(call, await removeKey(home(), id));
}

export function keyCommands(commands: Commands): void {
  const under = commands.parent('keys', 'Create, share and rotate the sealing keys', 'slipway keys list');
  const common = { under, file: false } as const;
  commands.add({
    ...common,
    usage: 'create',
    summary: 'Make the first key',
    example: 'slipway keys create',
    run: async (call) => show(call, await (await load()).createKeyring(home()), SHARE),
  });
  commands.add({
    ...common,
    usage: 'list',
    summary: 'Show the ids of the keys',
    example: 'slipway keys list',
    run: async (call) => show(call, await (await load()).existingKeyring(home())),
  });
  commands.add({
    ...common,
    usage: 'export',
    summary: 'Write all keys, to share them',
    example: 'slipway keys export --out team.keys',
    options: [valueOption('--out <file>', 'write them here with mode 0600 (default: standard output)')],
    run: exportKeys,
  });
  commands.add({
    ...common,
    usage: 'import <file>',
    summary: 'Add the keys of an export; - reads standard input',
    example: 'slipway keys import team.keys',
    run: importKeys,
  });
  commands.add({
    ...common,
    usage: 'rotate',
    summary: 'Add a key for new operations, and keep the others',
    example: 'slipway keys rotate',
    run: async (call) => show(call, await (await load()).rotateKeyring(home()), SHARE),
  });
  commands.add({
    ...common,
    usage: 'remove <id>',
    summary: 'Stop accepting a key',
    example: 'slipway keys remove 5f1c0d2e9ab37c44',
    options: [new Option('-y, --yes', 'do not ask for confirmation')],
    run: remove,
  });
}
