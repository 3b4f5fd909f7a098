import { mkdir } from 'node:fs/promises';
import { basename, dirname, join, parse, resolve } from 'node:path';
import { withoutCredentials } from '../../cluster/log-text.ts';
import { privateValuesIn } from '../../cluster/redact.ts';
import type { SourceFile } from '../../planner/adopt/files.ts';
import { type Commands, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import { save, STANDARD_OUTPUT } from '../save.ts';

type Flags = Partial<Record<'sshUser' | 'sshKey' | 'sshBastion' | 'sshHostKeys' | 'name' | 'out', string>>;

const SECRET = {
  name: 'Secret',
  reason: 'A flag or variable in the file may hold a secret.',
  remedy: 'Read the file before you commit it.',
};

const PRIVATE_FILES = {
  name: 'Secret',
  reason: 'Some of the files are private on their hosts, so here they have mode 0600, and git ignores them.',
  remedy: 'Give each machine that plans a copy. Take one that holds no secret out of .gitignore.',
};

async function saveSources(files: SourceFile[], folder: string): Promise<string[]> {
  const ignored = files.filter(({ secret }) => secret).map(({ path }) => path);
  const lists = ignored.slice(0, 1).map((path) => ({
    path: join(dirname(path), '.gitignore'),
    content: ignored.map((each) => `/${basename(each)}\n`).join(''),
    secret: false,
  }));
  const paths = [];
  for (const { path, content, secret } of [...lists, ...files]) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    paths.push(await save(join(folder, path), content, { mode: secret ? 0o600 : 0o644 }));
  }
  return paths;
}

export function adoptCommands(commands: Commands): void {
  commands.add<Flags>({
    usage: 'adopt <address>',
    summary: 'Write the cluster file of a running kubeadm cluster; changes nothing',
    example: 'slipway adopt 10.0.0.11 --ssh-user ops --ssh-key ~/.ssh/id_ed25519 --out cluster.yaml',
    file: false,
    options: [
      valueOption('--ssh-user <user>', 'the login on all hosts (default: root)'),
      valueOption('--ssh-key <file>', 'a private key (default: the SSH agent)'),
      valueOption('--ssh-bastion <user@host:port>', 'reach the hosts through this one'),
      valueOption('--ssh-host-keys <policy>', 'for an unknown host key: ask, accept-new or strict (default: ask)'),
      valueOption('--name <name>', "the cluster's name in Slipway (default: kubeadm's clusterName)"),
      valueOption('--out <file>', 'a new file (default: standard output)'),
    ],
    async run(
      { output },
      { sshUser: user, sshKey, sshBastion: bastion, sshHostKeys: hostKeys, name, out },
      [address = ''],
    ) {
      const { clusterFileOf } = await import('../../client/adopt.ts');
      // The file may be saved anywhere, and its relative paths start there.
      const keyFile = sshKey === undefined || sshKey.startsWith('~') ? sshKey : resolve(sshKey);
      output.note([`Reading the cluster through ${address}...`]);
      const asked = { address: address.trim(), name, ssh: { user, keyFile, bastion, hostKeys } };
      const filesFolder = out === undefined || out === STANDARD_OUTPUT ? undefined : `./${parse(out).name}.files`;
      const { content, files, left: warnings } = await clusterFileOf({ ...asked, filesFolder }, { env: process.env });
      const secret = withoutCredentials(content) !== content || privateValuesIn(content).length > 0;
      if (secret) warnings.push(SECRET);
      if (out === undefined) output.content('ClusterFile', { warnings }, content);
      else {
        const path = await save(out, content, { mode: secret ? 0o600 : 0o644 });
        const paths = await saveSources(files, dirname(path));
        if (files.some((file) => file.secret)) warnings.push(PRIVATE_FILES);
        output.result(
          'ClusterFile',
          { path, files: paths, warnings },
          [path, ...paths].map((each) => `Wrote ${each}`),
        );
      }
      output.warn(warnings);
      return EXIT.done;
    },
  });
}
