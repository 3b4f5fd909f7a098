import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { Option } from 'commander';
import type { BackupReport } from '../../activities/backup/take.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import { listOf, moment } from '../../cluster/words.ts';
import { type Commands, listOption, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation, ProposalFlags } from '../invocation.ts';
import { operate, proposalOptions, reasonOption } from '../operate.ts';
import { piped, save, STANDARD_OUTPUT } from '../save.ts';
import { columns } from '../views/text.ts';

interface BackupFlags {
  out?: string;
  key?: string;
  recipient?: string;
  beforeUpgrade?: boolean;
  newKey?: string;
  reason?: string;
}

const VERIFIED = {
  decrypted: 'Verified: it was decrypted again, and the snapshot and the CAs are whole.',
  checksum:
    'Verified: the snapshot and the CAs were whole, and the file is as written. It was not decrypted, for lack of the secret key.',
};

async function newKey(call: Invocation, file: string): Promise<number> {
  const { newBackupKey } = await import('../../access/crypto/age.ts');
  const { identity, recipient } = await newBackupKey();
  const path = await save(file, identity, { mode: 0o600, flag: '--new-key' });
  call.output.result('BackupKey', { path, recipient }, [
    `Wrote the key ${path}. Its public half is ${recipient}`,
    "Keep the key elsewhere: not on the cluster's hosts, and not beside the backups.",
    'Without it no backup can be restored, and with it a backup gives full control of the cluster.',
  ]);
  return EXIT.done;
}

const kibOf = (bytes: number) => `${Math.ceil(bytes / 1024)} KiB`;

function reportLines({ path, bytes, cluster, version, beforeUpgradeTo, files, verified }: BackupReport): string[] {
  const age = beforeUpgradeTo ? `, from before the upgrade to ${beforeUpgradeTo}` : '';
  return [
    `Wrote ${path} (${kibOf(bytes)}): ${cluster} at Kubernetes ${version}${age}.`,
    ...(files.length > 0 ? [`It holds these files of the control plane too: ${files.join(', ')}.`] : []),
    VERIFIED[verified],
  ];
}

function incomplete(): Failure {
  const reason =
    "A backup needs --out, and either --key or --recipient. Or give none of them, with `backups` in the cluster's file.";
  return refusal('Usage', reason, 'If you have no key yet, make one with `slipway backup --new-key FILE`.');
}

async function backUpToStore(call: Invocation, { reason, beforeUpgrade }: BackupFlags): Promise<number> {
  const { storeBackup } = await import('../../activities/backup/stored.ts');
  const client = await call.open();
  if (!client.cluster.backups) throw incomplete();
  const report = await storeBackup(client, client.deps.cache, { reason, beforeUpgrade });
  call.output.warn(report.warnings);
  const deleted = report.deleted.length > 0 ? [`Deleted, as \`keep\` says: ${listOf(report.deleted)}.`] : [];
  call.output.result('Backup', report, [...reportLines(report), ...deleted]);
  return EXIT.done;
}

async function backup(call: Invocation, flags: BackupFlags): Promise<number> {
  if (flags.newKey !== undefined) return newKey(call, flags.newKey);
  const { out: path, key: keyFile, recipient, beforeUpgrade, reason } = flags;
  if (path === undefined && keyFile === undefined && recipient === undefined) return backUpToStore(call, flags);
  const key = keyFile === undefined ? recipient !== undefined && { recipient } : { keyFile };
  if (path === undefined || !key) throw incomplete();
  const { takeBackup } = await import('../../activities/backup/take.ts');
  const client = await call.open();
  const report =
    path === STANDARD_OUTPUT
      ? await piped('--out', (path) =>
          takeBackup(client, { path, shownAs: 'standard output', key, beforeUpgrade, reason }),
        )
      : await takeBackup(client, { path, key, beforeUpgrade, reason });
  call.output.warn(report.warnings);
  call.output.result('Backup', report, reportLines(report));
  return EXIT.done;
}

async function list(call: Invocation): Promise<number> {
  const { listBackups } = await import('../../activities/backup/stored.ts');
  const backups = await listBackups((await call.open()).cluster);
  const rows = backups.map(({ name, writtenAt, version, bytes }) => [name, moment(writtenAt), version, kibOf(bytes)]);
  const table = columns([['NAME', 'WRITTEN', 'KUBERNETES', 'SIZE'], ...rows]);
  call.output.result('Backups', { backups }, rows.length > 0 ? table : ['The store holds no backup of this cluster.']);
  return EXIT.done;
}

async function verify(call: Invocation, { key }: { key?: string }, [word = 'latest']: string[]): Promise<number> {
  const { verifyBackup } = await import('../../activities/backup/stored.ts');
  const { cluster, deps } = await call.open();
  const verdict = await verifyBackup(cluster, word, deps.cache, key);
  const { name, writtenAt, version, verified } = verdict;
  const title = `${name} is of ${moment(writtenAt)}, at Kubernetes ${version}.`;
  call.output.result('BackupVerification', verdict, [title, VERIFIED[verified]]);
  return EXIT.done;
}

export function backupCommands(commands: Commands): void {
  commands.heading('Back up and restore');
  const under = commands.add({
    usage: 'backup',
    summary: "Write an encrypted archive of etcd and the cluster's CAs",
    example: 'slipway backup --out prod.backup --key backup.key',
    options: [
      valueOption(
        '--out <file>',
        "the archive to write, which must not exist; - is standard output (default: the file's store)",
      ),
      valueOption('--key <file>', 'the key file to encrypt to, and to verify the archive with'),
      valueOption('--recipient <age1...>', "the key's public half, in place of --key").conflicts('key'),
      new Option('--before-upgrade', 'pack the snapshot that the last upgrade took, not a new one'),
      valueOption('--new-key <file>', 'only make a key file').conflicts(['out', 'key', 'recipient', 'beforeUpgrade']),
      reasonOption(),
    ],
    fleet: { run: 'backup', flags: ['reason'] },
    run: backup,
  });
  under.helpCommand(false);
  commands.add({
    under,
    usage: 'list',
    summary: 'List the backups in the store',
    example: 'slipway backup list',
    run: list,
  });
  commands.add({
    under,
    usage: 'verify [backup]',
    summary: 'Check a backup: latest, a name in the store, or a file',
    example: 'slipway backup verify latest --key backup.key',
    options: [valueOption('--key <file>', 'also decrypt it, and check what it holds')],
    run: verify,
  });
  commands.add<ProposalFlags & { key: string; ignorePreflightErrors?: string[] }>({
    usage: 'restore <backup>',
    summary: 'Rebuild the control plane from a file, a backup in the store, or latest',
    example: 'slipway restore prod.backup --key backup.key',
    options: [
      valueOption('--key <file>', 'the key file of the backup').makeOptionMandatory(),
      listOption('--ignore-preflight-errors <checks>', 'checks of new hosts that only warn, or all'),
      ...proposalOptions(),
    ],
    run(call, flags, [path = '']) {
      const options = {
        path: existsSync(path) && path.trim().toLowerCase() !== 'latest' ? resolve(path) : path,
        keyFile: resolve(flags.key),
        ignorePreflightErrors: flags.ignorePreflightErrors,
      };
      return operate(call, { command: 'restore', options }, flags, (name) => ({
        text: "Replace this cluster's data with the backup's?",
        name,
      }));
    },
  });
}
