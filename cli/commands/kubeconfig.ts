import { userInfo } from 'node:os';
import { Option } from 'commander';
import type { KubeconfigRequest } from '../../client/kubeconfig.ts';
import { parseDuration } from '../../cluster/duration.ts';
import { refusal } from '../../cluster/problem.ts';
import { moment } from '../../cluster/words.ts';
import { Commands, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { reasonOption } from '../operate.ts';
import { save } from '../save.ts';
import { problemLines } from '../views/problem.ts';
import { columns } from '../views/text.ts';

function secondsOf(ttl: string): number {
  const seconds = parseDuration(ttl.trim().toLowerCase());
  if (seconds !== undefined) return seconds;
  throw refusal(
    'Kubeconfig',
    `--ttl ${JSON.stringify(ttl)} is not a duration.`,
    'Give hours or minutes, as in 8h or 1h30m.',
  );
}

export type Flags = Omit<KubeconfigRequest, 'user' | 'seconds'> & { user?: string; ttl?: string; out?: string };

async function issue(call: Invocation, flags: Flags): Promise<number> {
  const { user = userInfo().username, role, namespace, breakGlass, reason, ttl = breakGlass ? '1h' : '8h' } = flags;
  const request = { user, seconds: secondsOf(ttl), role, namespace, breakGlass, reason };
  const { isPersonalKubeconfig, personalKubeconfig } = await import('../../client/kubeconfig.ts');
  const { content, ...fields } = await personalKubeconfig(await call.open(), request);
  const rights = `${fields.role}${fields.namespace ? ` in ${fields.namespace}` : ''}`;
  const end = fields.id ? `\`${call.spell('kubeconfig', 'revoke', fields.id)}\` ends it` : 'It cannot be revoked';
  const terms = `${fields.user} at ${fields.server}, as ${rights}, valid until ${moment(fields.expiresAt)}. ${end}`;
  if (flags.out === undefined) {
    call.output.content('Kubeconfig', fields, content);
    call.output.note([`For ${terms}.`]);
  } else {
    const path = await save(flags.out, content, { mode: 0o600, replaces: (old) => isPersonalKubeconfig(old, content) });
    call.output.result('Kubeconfig', { ...fields, path }, [`Wrote ${path} for ${terms}.`]);
  }
  return EXIT.done;
}

async function list(call: Invocation): Promise<number> {
  const { listKubeconfigs } = await import('../../client/revocation.ts');
  const kubeconfigs = await listKubeconfigs(await call.open());
  const rows = kubeconfigs.map(({ id, user, role, namespace = '(all)', state, expiresAt, issuedBy = '-' }) => [
    ...[id, user, role, namespace, state, moment(expiresAt), issuedBy],
  ]);
  const table = columns([['ID', 'USER', 'ROLE', 'NAMESPACE', 'STATE', 'EXPIRES', 'ISSUED BY'], ...rows]);
  call.output.result('Kubeconfigs', { kubeconfigs }, rows.length > 0 ? table : ['No kubeconfig is valid.']);
  return EXIT.done;
}

async function revoke(call: Invocation, { reason }: { reason?: string }, [word = '']: string[]): Promise<number> {
  const { revokeKubeconfigs } = await import('../../client/revocation.ts');
  const { revoked, problems, warnings } = await revokeKubeconfigs(await call.open(), word, { reason });
  const lines = revoked.map(({ id, user, role }) => `Revoked ${id} of ${user} (${role}).`);
  call.output.result('Revocation', { revoked, problems }, [
    ...(lines.length + problems.length > 0 ? lines : ['It was revoked already.']),
    ...problemLines('error', problems),
  ]);
  call.output.warn(warnings);
  return problems.length > 0 ? EXIT.changesRemain : EXIT.done;
}

export function kubeconfigCommands(commands: Commands): void {
  const under = commands.add({
    usage: 'kubeconfig',
    summary: 'Print a personal kubeconfig, or list and revoke them',
    example: 'slipway kubeconfig --user ada --role view --ttl 1h --out ada.conf',
    options: [
      valueOption('--user <name>', "the name in the API server's audit log (default: your login name)"),
      valueOption('--role <role>', 'the ClusterRole that it is bound to (default: cluster-admin)'),
      valueOption('--namespace <name>', 'bind the role in this namespace only'),
      new Option('--break-glass', 'for when the API cannot take a binding: all rights, and it cannot be revoked'),
      valueOption('--ttl <duration>', 'how long it is valid (default: 8h, or 1h with --break-glass)'),
      valueOption('--out <file>', 'write it here with mode 0600 (default: standard output)'),
      reasonOption(),
    ],
    run: issue,
  });
  under.helpCommand(false);
  commands.add({
    under,
    usage: 'list',
    summary: 'Show who holds what, until when',
    example: 'slipway kubeconfig list',
    run: list,
  });
  commands.add({
    under,
    usage: 'revoke <user-or-id>',
    summary: 'Take a kubeconfig back at once, or all of a user; exit 4 if access is left',
    example: "slipway kubeconfig revoke ada --reason 'has left'",
    options: [reasonOption()],
    run: revoke,
  });
}
