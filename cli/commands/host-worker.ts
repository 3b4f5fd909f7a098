import type { HostWorkerOutcome, InstallOptions } from '../../client/host-workers.ts';
import { type Commands, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { save } from '../save.ts';
import { problemLines } from '../views/problem.ts';

const workerOptions = () => [
  valueOption('--tls-cert <file>', "the host's client certificate for Temporal; {address} in a path is the host's"),
  valueOption('--tls-key <file>', 'its private key'),
  valueOption('--api-key-file <file>', "the host's API key for Temporal"),
  valueOption('--temporal-address <host:port>', 'where hosts reach Temporal (default: where you do)'),
  valueOption(
    '--node <file>',
    "the hosts' Node: the program, or a release's .tar.gz or its URL (default: a supported one)",
  ),
];

function report(call: Invocation, hosts: HostWorkerOutcome[], words: { changed: string; same: string }): number {
  const problems = hosts.flatMap((host) => host.problems);
  const lines = hosts.map(({ address, changed, problems }) => {
    return `${address}: ${problems.length > 0 ? 'failed' : changed.length > 0 ? words.changed : words.same}`;
  });
  call.output.note(problemLines('error', problems));
  call.output.result('HostWorkers', { hosts }, lines);
  return problems.length > 0 ? EXIT.failed : EXIT.done;
}

export function hostWorkerCommands(commands: Commands): void {
  commands.heading('Host workers');
  const under = commands.parent(
    'host-worker',
    'Put a worker on the hosts that have via: worker',
    'slipway host-worker install',
  );
  commands.add<InstallOptions>({
    under,
    usage: 'install [host...]',
    summary: 'Install or update it over SSH, as a systemd service',
    example: "slipway host-worker install --tls-cert 'certs/{address}.crt' --tls-key 'certs/{address}.key'",
    options: workerOptions(),
    async run(call, flags, hosts) {
      const { installHostWorkers } = await import('../../client/host-workers.ts');
      const outcomes = await installHostWorkers(await call.open(), hosts, flags);
      return report(call, outcomes, { changed: 'installed, and it answers', same: 'up to date, and it answers' });
    },
  });
  commands.add<InstallOptions & { url: string; folder: string; out?: string }>({
    under,
    usage: 'bundle <host>',
    summary: 'Print a script that installs it, for cloud-init',
    example: 'slipway host-worker bundle 10.0.0.21 --folder www/slipway --url https://files.example.com/slipway',
    options: [
      valueOption('--folder <folder>', 'where to write the programs that the script downloads').makeOptionMandatory(),
      valueOption('--url <url>', 'where the host finds that folder').makeOptionMandatory(),
      valueOption('--out <file>', 'write the script here with mode 0600 (default: standard output)'),
      ...workerOptions(),
    ],
    async run(call, flags, [host = '']) {
      const { hostWorkerBundle } = await import('../../client/host-workers.ts');
      const { content, ...fields } = await hostWorkerBundle(await call.open(), host, flags);
      if (flags.out === undefined) call.output.content('HostWorkerBundle', fields, content);
      else {
        const path = await save(flags.out, content, { mode: 0o600 });
        call.output.result('HostWorkerBundle', { ...fields, path }, [`Wrote ${path}.`]);
      }
      call.output.note([`The script holds the keys of ${fields.address}. Serve ${flags.folder} before it runs.`]);
      return EXIT.done;
    },
  });
  commands.add({
    under,
    usage: 'uninstall <host...>',
    summary: 'Stop it and delete its programs and keys, over SSH',
    example: 'slipway host-worker uninstall 10.0.0.21',
    async run(call, _, hosts) {
      const { uninstallHostWorkers } = await import('../../client/host-workers.ts');
      return report(call, await uninstallHostWorkers(await call.open(), hosts), {
        changed: 'removed',
        same: 'has none',
      });
    },
  });
}
