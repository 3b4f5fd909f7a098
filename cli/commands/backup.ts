import { resolve } from 'node:path';
import { Option } from 'commander';
import { refusal } from '../../cluster/problem.ts';
import { type Commands, listOption, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { operate, type ProposalFlags, proposalOptions, reasonOption } from '../operate.ts';
import { piped, save, STANDARD_OUTPUT } from '../save.ts';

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

async function backup(call: Invocation, flags: BackupFlags): Promise<number> {
  if (flags.newKey !== undefined) return newKey(call, flags.newKey);
  const { out: path, key: keyFile, recipient, beforeUpgrade, reason } = flags;
  const key = keyFile === undefined ? recipient !== undefined && { recipient } : { keyFile };
  if (path === undefined || !key) {
    const remedy = 'If you have no key yet, make one with `slipway backup --new-key FILE`.';
    throw refusal('Usage', 'A backup needs --out, and either --key or --recipient.', remedy);
  }
  const { takeBackup } = await import('../../activities/backup/take.ts');
  const client = await call.open();
  const report =
    path === STANDARD_OUTPUT
      ? await piped('--out', (path) =>
          takeBackup(client, { path, shownAs: 'standard output', key, beforeUpgrade, reason }),
        )
      : await takeBackup(client, { path, key, beforeUpgrade, reason });
  const age = report.beforeUpgradeTo ? `, from before the upgrade to ${report.beforeUpgradeTo}` : '';
  call.output.warn(report.warnings);
  call.output.result('Backup', report, [
    `Wrote ${report.path} (${Math.ceil(report.bytes / 1024)} KiB): ${report.cluster} at Kubernetes ${report.version}${age}.`,
    ...(report.files.length > 0 ? [`It holds these files of the control plane too: ${report.files.join(', ')}.`] : []),
    VERIFIED[report.verified],
  ]);
  return EXIT.done;
}

export function backupCommands(commands: Commands): void {
  commands.heading('Back up and restore');
  commands.add({
    usage: 'backup',
    summary: "Write an encrypted archive of etcd and the cluster's CAs",
    example: 'slipway backup --out prod.backup --key backup.key',
    options: [
      valueOption('--out <file>', 'the archive to write, which must not exist; - is standard output'),
      valueOption('--key <file>', 'the key file to encrypt to, and to verify the archive with'),
      valueOption('--recipient <age1...>', "the key's public half, in place of --key").conflicts('key'),
      new Option('--before-upgrade', 'pack the snapshot that the last upgrade took, not a new one'),
      valueOption('--new-key <file>', 'only make a key file').conflicts(['out', 'key', 'recipient', 'beforeUpgrade']),
      reasonOption(),
    ],
    run: backup,
  });
  commands.add<ProposalFlags & { key: string; ignorePreflightErrors?: string[] }>({
    usage: 'restore <backup>',
    summary: 'Rebuild the control plane from a backup',
    example: 'slipway restore prod.backup --key backup.key',
    options: [
      valueOption('--key <file>', 'the key file of the backup').makeOptionMandatory(),
      listOption('--ignore-preflight-errors <checks>', 'checks of new hosts that only warn, or all'),
      ...proposalOptions(),
    ],
    run(call, flags, [path = '']) {
      const options = {
        path: resolve(path),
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
