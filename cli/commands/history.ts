import { readFile, stat } from 'node:fs/promises';
import { Option } from 'commander';
import type { HistoryFilter, Verification } from '../../cluster/audit.ts';
import { some } from '../../cluster/lists.ts';
import { messageOf, refusal } from '../../cluster/problem.ts';
import { type Commands, listOption, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { periodOf } from '../period.ts';
import { save } from '../save.ts';
import { historyLines, recordLines, verificationLines } from '../views/history.ts';
import { problemLines } from '../views/problem.ts';

const LARGEST_EXPORT_MIB = 400;

type Flags = Partial<Record<'host' | 'kind' | 'actor' | 'outcome' | 'head', string[]>> &
  Partial<Record<'since' | 'until' | 'export' | 'out', string>> & { verify?: string | true };

async function readExport(file: string): Promise<string> {
  try {
    const { size } = await stat(file);
    if (size > LARGEST_EXPORT_MIB * 2 ** 20) throw new Error(`it is larger than ${LARGEST_EXPORT_MIB} MiB`);
    return new TextDecoder('utf-8', { fatal: true }).decode(await readFile(file));
  } catch (error) {
    throw refusal(
      'History',
      `Cannot read ${file}: ${messageOf(error)}.`,
      'Give a UTF-8 file that `--export jsonl` wrote.',
    );
  }
}

async function verify(call: Invocation, file: string | true, given: string[] = []): Promise<number> {
  const heads = given.map((head) => head.toLowerCase());
  const odd = heads.find((head) => !/^[0-9a-f]{64}$/.test(head));
  if (odd !== undefined)
    throw refusal('History', `--head ${odd} is not a hash.`, 'Give all 64 digits that --verify printed.');
  const { verifyExport } = await import('../../audit/verify.ts');
  const verification: Verification =
    file === true ? await (await call.open()).verifyHistory(heads) : verifyExport(file, await readExport(file), heads);
  call.output.result('Verification', verification, verificationLines(verification));
  call.output.warn(verification.warnings);
  call.output.note(problemLines('error', verification.problems));
  return verification.ok ? EXIT.done : EXIT.failed;
}

function formatOf({ export: text, out }: Flags): 'jsonl' | 'csv' | undefined {
  const format = text?.trim().toLowerCase();
  if (format === 'jsonl' || format === 'csv') return format;
  if (format !== undefined)
    throw refusal('History', `There is no export format ${JSON.stringify(text)}.`, 'Choose jsonl or csv.');
  if (out !== undefined) throw refusal('History', '--out is for an export.', 'Add --export jsonl or --export csv.');
  return undefined;
}

async function history(call: Invocation, flags: Flags, [id]: string[]): Promise<number> {
  if (id?.trim() === '') throw refusal('History', "The operation's id is empty.", 'Leave it out to list all.');
  if (flags.verify !== undefined && id !== undefined)
    throw refusal('History', '--verify checks the whole trail.', `Leave out ${id}.`);
  if (flags.verify !== undefined) return verify(call, flags.verify, flags.head);
  if (flags.head) throw refusal('History', '--head is for a check.', 'Add --verify.');

  const format = formatOf(flags);
  const { host: hosts, kind: kinds, actor: actors, outcome: outcomes } = flags;
  const filter: HistoryFilter = { id, ...periodOf(flags, Date.now()), hosts, kinds, actors, outcomes };
  const client = await call.open();
  const trail = await client.trail();
  const records = trail.records(filter);
  const { problems, warnings } = trail.verify();
  call.output.warn([...warnings, ...problems]);
  if (id !== undefined && records.length !== 1) {
    const ids = records.map((record) => record.id);
    const reason = `${ids.length > 0 ? `Several records match ${id}: ${some(ids, 5)}` : `No record matches ${id}`}.`;
    throw refusal('History', reason, `Take an id from \`${call.spell('history')}\`.`);
  }

  const cluster = client.cluster.name;
  const [first] = records;
  if (format) {
    const content =
      format === 'csv' ? (await import('../views/history-csv.ts')).historyCsv(records) : trail.export(filter);
    if (flags.out === undefined) call.output.content('HistoryExport', { cluster }, content);
    else {
      const path = await save(flags.out, content, { mode: 0o600 });
      call.output.result('HistoryExport', { cluster, path }, [`Wrote ${path}.`]);
    }
  } else call.output.result('History', { cluster, records }, id && first ? recordLines(first) : historyLines(records));
  return EXIT.done;
}

export function historyCommands(commands: Commands): void {
  commands.heading('Audit');
  const choices = [
    valueOption('--since <time>', 'from this UTC date or time, or this long ago, such as 2026-04-01 or 30d'),
    valueOption('--until <time>', 'up to this time, or the end of this date'),
    listOption('--host <hosts>', 'that worked on these addresses or node names'),
    listOption('--kind <kinds>', 'such as apply, upgrade, join, remove or kubeconfig'),
    listOption('--actor <names>', 'asked for or steered by a name that contains this'),
    listOption('--outcome <outcomes>', 'such as done, failed, cancelled or unfinished'),
    valueOption('--export <format>', 'jsonl, which can be verified, or csv'),
    valueOption('--out <file>', 'write the export here (default: standard output)'),
  ];
  commands.add({
    usage: 'history [operation]',
    summary: 'Show, export or verify the audit trail',
    example: 'slipway history --kind upgrade --since 2026-03-01',
    options: [
      ...choices,
      new Option('--verify [file]', "check the hosts' copies, or an export; exit 1 if altered").conflicts(
        choices.map((option) => option.attributeName()),
      ),
      listOption('--head <hashes>', 'with --verify: an earlier head that must still be in the trail'),
    ],
    fleet: { run: 'history', flags: ['since', 'until', 'host', 'kind', 'actor', 'outcome'] },
    run: history,
  });
}
