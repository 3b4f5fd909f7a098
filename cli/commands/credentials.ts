import { userInfo } from 'node:os';
import { parseDuration } from '../../cluster/duration.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import { moment } from '../../cluster/words.ts';
import { type Commands, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { operate, type ProposalFlags, proposalOptions, reasonOption } from '../operate.ts';
import { save } from '../save.ts';
import { certificateLines } from '../views/certificates.ts';

function secondsOf(ttl: string): number {
  const seconds = parseDuration(ttl.trim().toLowerCase());
  if (seconds !== undefined) return seconds;
  throw refusal(
    'Kubeconfig',
    `--ttl ${JSON.stringify(ttl)} is not a duration.`,
    'Give hours or minutes, as in 8h or 1h30m.',
  );
}

async function kubeconfig(
  call: Invocation,
  flags: { user?: string; ttl?: string; out?: string; reason?: string },
): Promise<number> {
  const request = {
    user: flags.user ?? userInfo().username,
    seconds: secondsOf(flags.ttl ?? '8h'),
    reason: flags.reason,
  };
  const { isPersonalKubeconfig, personalKubeconfig } = await import('../../client/kubeconfig.ts');
  const { content, ...fields } = await personalKubeconfig(await call.open(), request);
  const terms = `${fields.user} at ${fields.server}, valid until ${moment(fields.expiresAt)}`;
  if (flags.out === undefined) {
    call.output.content('Kubeconfig', fields, content);
    call.output.note([`For ${terms}.`]);
  } else {
    const path = await save(flags.out, content, { mode: 0o600, replaces: (old) => isPersonalKubeconfig(old, content) });
    call.output.result('Kubeconfig', { ...fields, path }, [`Wrote ${path} for ${terms}.`]);
  }
  return EXIT.done;
}

async function hostKeys(call: Invocation): Promise<number> {
  const [{ pinsOf }, { homeOf }] = await Promise.all([
    import('../../client/host-keys.ts'),
    import('../../workers/home/home.ts'),
  ]);
  const client = await call.open();
  const { problems, ...pins } = await pinsOf(client.cluster, client.deps, homeOf(client.env));
  if (problems.length > 0) throw new Failure('refused', ...problems);
  call.output.result('HostKeys', pins, [
    ...pins.bastions.map((bastion) => `# ssh.bastion: ${JSON.stringify(bastion)}`),
    'hosts:',
    ...pins.hosts.flatMap(({ address, hostKey }) => [
      `  - address: '${address}'`,
      `    ssh: { hostKey: '${hostKey}' }`,
    ]),
  ]);
  return EXIT.done;
}

export function credentialCommands(commands: Commands): void {
  commands.heading('Credentials');
  commands.add({
    usage: 'kubeconfig',
    summary: 'Print a short-lived, personal admin kubeconfig',
    example: 'slipway kubeconfig --user ada --ttl 1h --out admin.conf',
    options: [
      valueOption('--user <name>', "the name in the API server's audit log (default: your login name)"),
      valueOption('--ttl <duration>', 'how long it is valid; it cannot be revoked (default: 8h)'),
      valueOption('--out <file>', 'write it here with mode 0600 (default: standard output)'),
      reasonOption(),
    ],
    run: kubeconfig,
  });
  commands.add({
    usage: 'host-keys',
    summary: "Print the hosts' SSH keys as pins for the cluster file",
    example: 'slipway host-keys',
    run: hostKeys,
  });
  const under = commands.parent('certs', 'Check or renew the certificates on all hosts', 'slipway certs check');
  commands.add({
    under,
    usage: 'check',
    summary: 'Show when each certificate expires; exit 1 if one is unfit',
    example: 'slipway certs check -f prod.yaml',
    async run(call) {
      const { checkCertificates } = await import('../../inspect/certificates.ts');
      const report = await checkCertificates(await call.open());
      call.output.result('Certificates', report, certificateLines(report, call.spell));
      return report.ok ? EXIT.done : EXIT.failed;
    },
  });
  commands.add<ProposalFlags>({
    under,
    usage: 'renew',
    summary: 'Renew all but the CAs, with rolling restarts',
    example: 'slipway certs renew --yes',
    options: proposalOptions(),
    run: (call, flags) =>
      operate(call, { command: 'renew' }, flags, (name) => ({ text: `Renew the certificates of cluster ${name}?` })),
  });
}
