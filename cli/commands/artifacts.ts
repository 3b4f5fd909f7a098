import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { Option } from 'commander';
import type { ArtifactScope } from '../../client/artifacts.ts';
import { count } from '../../cluster/lists.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Cluster } from '../../cluster/spec.ts';
import { minorOf, OLDEST_MINOR } from '../../cluster/versions.ts';
import { homeOf } from '../../workers/home/home.ts';
import { type Commands, listOption, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { STANDARD_OUTPUT } from '../save.ts';
import { columns } from '../views/text.ts';

interface Flags {
  arch?: string[];
  from?: string;
  force?: boolean;
}

const ARCHS = new Map<string, ArtifactScope['archs'][number]>([
  ['amd64', 'amd64'],
  ['x86_64', 'amd64'],
  ['arm64', 'arm64'],
  ['aarch64', 'arm64'],
]);

function scopeOf({ arch = ['amd64'], from }: Flags): ArtifactScope {
  const archs = arch.map((given) => {
    const known = ARCHS.get(given.toLowerCase());
    if (!known) throw refusal('Architecture', `--arch names ${given}.`, 'Choose amd64 or arm64, or both.');
    return known;
  });
  const version = /^v?(1\.[1-9]\d?\.\d{1,3})$/i.exec(from?.trim() ?? '')?.[1];
  if (from !== undefined && (version === undefined || minorOf(version) < OLDEST_MINOR)) {
    throw refusal(
      'Version',
      `--from names ${from}.`,
      `Give the exact version that runs now, 1.${OLDEST_MINOR}.0 or later.`,
    );
  }
  return { archs: [...new Set(archs)], from: version };
}

async function load(call: Invocation): Promise<Cluster> {
  const { loadCluster } = await import('../../config/load.ts');
  const { cluster, warnings } = await loadCluster(call.file);
  call.output.warnOfFile(warnings);
  return cluster;
}

async function list(call: Invocation, flags: Flags): Promise<number> {
  const scope = scopeOf(flags);
  const { listArtifacts } = await import('../../client/artifacts.ts');
  const artifacts = listArtifacts(await load(call), scope);
  const rows = artifacts.map((each) =>
    each.kind === 'binary' ? [each.kind, each.arch, each.source] : [each.kind, each.arch, each.name],
  );
  call.output.result('Artifacts', { artifacts }, columns([['KIND', 'ARCH', 'SOURCE'], ...rows]));
  return EXIT.done;
}

async function bundle(call: Invocation, flags: Flags, [file = '']: string[]): Promise<number> {
  if (file === STANDARD_OUTPUT)
    throw refusal(
      'Bundle',
      'A bundle has its checksum beside it, so it cannot go to standard output.',
      'Give it a name.',
    );
  const [scope, path] = [scopeOf(flags), resolve(file)];
  if (existsSync(path) && !flags.force)
    throw refusal('Exists', `${path} exists.`, 'Choose another name, or give --force.');
  if (!existsSync(dirname(path))) throw refusal('Bundle', `There is no folder ${dirname(path)}.`, 'Make it first.');
  const { bundleArtifacts } = await import('../../client/artifacts.ts');
  const { sha256, parts } = await bundleArtifacts(await load(call), scope, {
    path,
    cache: join(homeOf(process.env), 'downloads'),
    progress: (title) => call.output.note([`Getting ${title}`]),
  });
  const mebibytes = Math.ceil(parts.reduce((sum, { size }) => sum + size, 0) / 2 ** 20);
  call.output.result('Bundle', { path, sha256, parts }, [
    `Wrote ${path}: ${count(parts.length, 'part')}, ${mebibytes} MiB. Its checksum is in ${path}.sha256.`,
    'To use it, set artifacts.bundle in the cluster file.',
  ]);
  return EXIT.done;
}

const scopeOptions = () => [
  listOption('--arch <archs>', "the hosts' architectures: amd64, arm64 (default: amd64)"),
  valueOption('--from <version>', 'the version that the cluster runs, to include every hop of an upgrade'),
];

export function artifactCommands(commands: Commands): void {
  const under = commands.parent(
    'artifacts',
    'List or bundle the binaries and images that the file needs',
    'slipway artifacts list',
  );
  commands.add({
    under,
    usage: 'list',
    summary: 'Show the binaries and images, without fetching any',
    example: 'slipway artifacts list --arch amd64,arm64',
    options: scopeOptions(),
    run: list,
  });
  commands.add({
    under,
    usage: 'bundle <file>',
    summary: 'Gather them into one checksummed file, for a closed network',
    example: 'slipway artifacts bundle prod.tar --from 1.32.3',
    options: [...scopeOptions(), new Option('--force', 'replace the file if it exists')],
    run: bundle,
  });
}
