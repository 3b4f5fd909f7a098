import { resolve } from 'node:path';
import { Option } from 'commander';
import { Failure } from '../../cluster/problem.ts';
import { rotationTarget } from '../../cluster/rotation.ts';
import { type Commands, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation, ProposalFlags } from '../invocation.ts';
import { operate, proposalOptions, windowOption } from '../operate.ts';
import { certificateLines } from '../views/certificates.ts';
import { kubeconfigCommands } from './kubeconfig.ts';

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
  kubeconfigCommands(commands);
  commands.add({
    usage: 'host-keys',
    summary: "Print the hosts' SSH keys as pins for the cluster file",
    example: 'slipway host-keys',
    run: hostKeys,
  });
  const under = commands.parent('certs', 'Check, renew or rotate the certificates and keys', 'slipway certs check');
  commands.add({
    under,
    usage: 'check',
    summary: 'Show when each certificate expires; exit 1 if one is unfit',
    example: 'slipway certs check -f prod.yaml',
    fleet: { run: 'checkCertificates' },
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
  commands.add<ProposalFlags & { from?: string; restartPods?: boolean }>({
    under,
    usage: 'rotate <key>',
    summary: 'Replace ca, service-account, encryption-key or all, with no downtime',
    example: 'slipway certs rotate all --restart-pods',
    options: [
      valueOption('--from <folder>', 'move to your own CA: ca.crt and ca.key'),
      new Option('--restart-pods', 'also restart the pods that started with the former keys, within their budgets'),
      ...proposalOptions(),
      windowOption(),
    ],
    run(call, { from, restartPods, ...flags }, [word = '']) {
      const options = { key: rotationTarget(word), from: from && resolve(from), restartPods };
      return operate(call, { command: 'rotate', options }, flags, (name) => ({
        text: `Rotate the keys of cluster ${name}?`,
      }));
    },
  });
  commands.add({
    under,
    usage: 'bundle',
    summary: 'Print the CAs that clients outside the cluster must trust',
    example: 'slipway certs bundle > cluster-ca.crt',
    async run(call) {
      const { caBundle } = await import('../../client/kubeconfig.ts');
      call.output.content('CaBundle', {}, await caBundle(await call.open()));
      return EXIT.done;
    },
  });
}
