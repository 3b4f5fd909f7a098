// `status --all`, and the list of known clusters behind it.
import { Option } from 'commander';
import { valueOption } from './command.ts';
import { EXIT, exitOfHealth } from './exit.ts';
import type { Invocation } from './invocation.ts';
import { overviewLines } from './views/overview.ts';

export interface KnownFlags {
  all?: boolean;
  forget?: string;
  exitCode?: boolean;
}

export const knownOptions = () => [
  new Option('--all', 'one line for each cluster that was applied from here, and for the one in -f'),
  valueOption('--forget <cluster>', 'take a cluster off that list; nothing else changes').conflicts(['all', 'file']),
];

export async function showKnown(call: Invocation, flags: KnownFlags): Promise<number> {
  const { env } = process;
  const { forget, givenClusters, knownClusters } = await import('../client/known.ts');
  if (flags.forget !== undefined) {
    await forget(env, flags.forget);
    call.output.result('Forgotten', { cluster: flags.forget }, [`Cluster ${flags.forget} is off the list.`]);
    return EXIT.done;
  }
  const { overviews } = await import('../client/overview.ts');
  const given = await givenClusters(call.flags.file ? [call.flags.file] : []);
  const clusters = await overviews(await knownClusters(env, given), { env });
  call.output.result('Clusters', { clusters }, overviewLines(clusters, Date.now()));
  return flags.exitCode ? exitOfHealth(clusters) : EXIT.done;
}
