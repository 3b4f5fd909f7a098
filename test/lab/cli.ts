// npm run lab: kept labs, for poking by hand.
import { spawnSync } from 'node:child_process';
import { Command } from 'commander';
import { buildLab } from './build.ts';
import { Hub, hubEnvironment } from './hub.ts';
import { openLab, startLab } from './index.ts';
import { labFolder, listLabs, removeLab } from './registry.ts';

const program = new Command('npm run lab --').enablePositionalOptions().option('--name <name>', 'which lab', 'default');
const name = () => program.opts<{ name: string }>().name;

/** Runs a program in the hub on this terminal, in the folder from which npm was called. */
function attach(...argv: string[]): void {
  const args = new Hub(labFolder(name())).enter(...argv);
  process.exitCode =
    spawnSync('nsenter', args, { stdio: 'inherit', cwd: process.env.INIT_CWD, env: hubEnvironment() }).status ?? 1;
}

program
  .command('build')
  .description('fill the cache; the first lab does this by itself')
  .action(async () => void (await buildLab()));

program
  .command('up <hosts>')
  .description('start a lab that stays up until down')
  .action(async (hosts: string) => {
    const lab = await startLab({ hosts: Number(hosts), name: name(), keep: true });
    for (const host of lab.hosts) console.log(`${host.name}\t${host.address}`);
    console.log(`endpoint\t${lab.endpoint}\nkey\t${lab.keyFile}\nscratch\t${lab.dir}`);
  });

program
  .command('down')
  .description('remove the lab')
  .action(() => removeLab(name()));

program
  .command('list')
  .description('remove abandoned labs and list the others')
  .action(async () => {
    for (const lab of await listLabs()) console.log(`${lab.name}\t${lab.hosts} hosts\t${lab.owner}`);
  });

program
  .command('ssh <host> [command...]')
  .description('log in as root on a host, given as 1 or n1')
  .passThroughOptions()
  .action(async (wanted: string, command: string[]) => {
    const lab = await openLab(name());
    const host = lab.hosts.find((candidate) => [wanted, `n${wanted}`].includes(candidate.name));
    if (!host) throw new Error(`Lab ${lab.name} has no host ${wanted}. It has ${lab.hosts.length}, counted from 1.`);
    const settings = [
      'StrictHostKeyChecking=no',
      'UserKnownHostsFile=/dev/null',
      'IdentitiesOnly=yes',
      'LogLevel=ERROR',
    ];
    const flags = ['-F', 'none', '-i', lab.keyFile, ...settings.map((setting) => `-o${setting}`)];
    attach('ssh', ...flags, '--', `root@${host.address}`, ...command);
  });

program
  .command('exec <command...>')
  .description('run a program of this machine where it can reach the hosts')
  .passThroughOptions()
  .action(async (command: string[]) => {
    await openLab(name());
    attach(...command);
  });

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
