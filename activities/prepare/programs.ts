// containerd, runc and the CNI plugins, from their release artifacts.
import { posix } from 'node:path';
import { CNI_PLUGIN_DIR, CNI_PLUGINS } from '../../cluster/facts.ts';
import type { HostBaseline } from '../../cluster/preparation.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { RUNTIME_PROGRAMS, type RuntimeProgram } from '../../cluster/sources.ts';
import type { Node, Settings } from '../../cluster/spec.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { type LazyResource, runCommand } from './mend.ts';
import { runtimePlugins } from './plugin-folders.ts';
import { ownsRuntime, preparedFile, recordIn } from './record.ts';
import { INCOMING, programFor, send } from './send.ts';

/** `within` is where an archive has its programs. Without it, the artifact is the program itself. */
const LAYOUTS: Record<RuntimeProgram, { title: string; folder: string; gives: string[]; within?: string }> = {
  containerd: {
    title: 'containerd',
    folder: '/usr/local/bin',
    gives: ['containerd', 'containerd-shim-runc-v2', 'ctr'],
    within: 'bin',
  },
  runc: { title: 'runc', folder: '/usr/local/sbin', gives: ['runc'] },
  cniPlugins: { title: 'CNI plugins', folder: CNI_PLUGIN_DIR, gives: CNI_PLUGINS, within: '.' },
};

const pathsOf = (name: RuntimeProgram) => LAYOUTS[name].gives.map((file) => `${LAYOUTS[name].folder}/${file}`);
const isThere = (name: RuntimeProgram, { present }: HostBaseline) =>
  pathsOf(name).every((path) => present.includes(path));

/** The files of those of containerd and runc that have these titles in a plan. */
export const programsTitled = (titles: string[]) =>
  (['containerd', 'runc'] as const).filter((name) => titles.includes(LAYOUTS[name].title)).flatMap(pathsOf);

export const PROGRAM_SIGNS = RUNTIME_PROGRAMS.flatMap(pathsOf);

/** Those that are Slipway's to install or keep. Plugins that came another way stay, if they are all there. */
export function programsFor(settings: Settings, node: Node, found: HostBaseline): RuntimeProgram[] {
  const own = ownsRuntime(settings, node, found);
  const wantsPlugins = own || (settings.network === 'builtin' && !found.runtimePlugins?.complete);
  const plugins = wantsPlugins && (!isThere('cniPlugins', found) || 'cniPlugins' in recordIn(found).installed);
  return RUNTIME_PROGRAMS.filter((name) => (name === 'cniPlugins' ? plugins : own));
}

/** Another's runtime may have the plugins in a folder of its own, as Debian's has. */
export async function withRuntimePlugins(
  at: Attempt,
  settings: Settings,
  node: Node,
  found: HostBaseline,
): Promise<HostBaseline> {
  if (ownsRuntime(settings, node, found) || settings.network !== 'builtin' || isThere('cniPlugins', found))
    return found;
  return { ...found, runtimePlugins: await runtimePlugins(at.host, node.criSocket) };
}

export function program(name: RuntimeProgram, at: Attempt, site: Site, node: Node): LazyResource {
  return async (found) => {
    if (!programsFor(site.settings, node, found).includes(name)) return undefined;
    const { folders = [] } = found.runtimePlugins ?? {};
    if (folders.length > 0 && !folders.some((folder) => posix.resolve(folder) === CNI_PLUGIN_DIR)) {
      throw refusal(
        'CNIPlugins',
        `The runtime looks for CNI plugins in ${folders.join(', ')}, and those of the builtin network are not there.`,
        `Install the package containernetworking-plugins, or have the runtime look in ${CNI_PLUGIN_DIR}, where Slipway puts them.`,
      );
    }
    const record = recordIn(found);
    const installed = isThere(name, found) ? record.installed[name] : undefined;
    // Only the file changes what is installed, and never a new default of Slipway's.
    const given = site.settings.artifacts?.[name];
    if (installed && (!given || (given.version === undefined && given.source.includes('{version}')))) return undefined;
    const content = await programFor(at, site, node, name);
    if (installed === content.sha256) return undefined;

    const { title, folder, gives, within } = LAYOUTS[name];
    const reason = installed ? `becomes ${content.version}` : `${content.version} is installed in ${folder}`;
    return {
      check: () =>
        Promise.resolve([{ what: title, reason, ...(installed && name === 'containerd' && { restarts: name }) }]),
      async apply() {
        const runtime = record.runtime || name !== 'cniPlugins';
        const note = (sha256: string) =>
          at.change.write([preparedFile({ ...record, runtime, installed: { ...record.installed, [name]: sha256 } })]);
        // An install that stops half-way is then known as Slipway's, and as unfinished.
        await note('');
        if (within === undefined) {
          // Running pods would hide one that is broken, on host after host.
          const env = { NEW: `${folder}/.slipway-${name}`, TARGET: `${folder}/${name}` };
          await send(at, { path: env.NEW, mode: 0o755 }, content);
          const failure = {
            name: 'Artifact',
            reason: `The new ${title} does not run on this host.`,
            remedy: `Check artifacts.${name}.`,
          };
          await runCommand(at, { script: '"$NEW" --version\nmv -fT "$NEW" "$TARGET"', env, kind: 'refused', failure });
        } else {
          const archive = `${INCOMING}/${name}.tar.gz`;
          await send(at, { path: archive, mode: 0o600 }, content);
          await at.change.unpack(archive, within, folder, gives);
          await at.change.remove([archive]);
        }
        await note(content.sha256);
      },
    };
  };
}
