// `prepare: {runtime: adopt}`: the checks before Slipway's containerd replaces another's, and the copies that it keeps.
import { CNI_PLUGIN_DIR } from '../../cluster/facts.ts';
import { type Losses, lossesOf } from '../../cluster/gates/runtime-adoption.ts';
import { fullNameOf } from '../../cluster/image.ts';
import type { ContainerdSetup } from '../../cluster/preparation.ts';
import { refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node, Settings } from '../../cluster/spec.ts';
import { releaseOfProgram } from '../../cluster/supply.ts';
import { compareVersions, imagesOf } from '../../cluster/versions.ts';
import {
  CONTAINERD_CONFIG,
  CONTAINERD_FILES,
  DROP_IN_FOLDER,
  IMPORTS,
  REGISTRY_FOLDER,
} from '../../render/containerd.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { importImage } from './images.ts';
import type { LazyResource } from './mend.ts';
import { runtimePlugins } from './plugin-folders.ts';
import { ownsRuntime, preparedFile, recordIn } from './record.ts';

const SUFFIX = '.before-slipway';

const refuse = (reason: string, remedy: string) =>
  refusal('RuntimeAdoption', `containerd cannot be taken over: ${reason}`, `${remedy} Or set prepare.runtime to keep.`);

function assertSameProgram({ version, arguments: words, commandFrom }: ContainerdSetup, settings: Settings): void {
  if (version === undefined) throw refuse('`containerd --version` names no release.', 'Put the program on the PATH.');
  if (commandFrom) throw refuse(`${commandFrom} replaces its command.`, 'Take ExecStart out of that file.');
  const flags = words.join(' ').replace(new RegExp(`(-c|--config)[ =]${CONTAINERD_CONFIG}`), '');
  if (flags.trim() !== '')
    throw refuse('its unit starts it with flags.', `Move what they set into a file in ${DROP_IN_FOLDER}.`);
  const wanted = releaseOfProgram(settings, 'containerd').version;
  if (settings.artifacts?.containerd?.version === undefined && compareVersions(wanted, version) < 0)
    throw refuse(`it is ${version}, newer than the default ${wanted}.`, 'Name a version in artifacts.containerd.');
}

function readLosses(setup: ContainerdSetup): Losses {
  try {
    return lossesOf(setup, IMPORTS);
  } catch {
    // The parser's message quotes the line, which may hold a password.
    throw refuse(`${CONTAINERD_CONFIG} or a file in ${DROP_IN_FOLDER} is not valid TOML.`, 'Correct it.');
  }
}

async function assertNothingVital(at: Attempt, settings: Settings, node: Node, losses: Losses): Promise<void> {
  const { folders } = settings.network === 'builtin' ? { folders: [] } : await runtimePlugins(at.host, node.criSocket);
  const vital = [...losses.vital, ...(folders.some((folder) => folder !== CNI_PLUGIN_DIR) ? ['cri.cni.bin_dir'] : [])];
  if (vital.length > 0) {
    const remedy = `Set the same in a file in ${DROP_IN_FOLDER}, which Slipway's settings import.`;
    throw refuse(`pods depend on ${vital.join(', ')} in ${CONTAINERD_CONFIG}.`, remedy);
  }
  const listed = await Promise.all([...losses.registryFolders, REGISTRY_FOLDER].map((each) => at.host.list(each)));
  const unknown = [...new Set([...losses.registries, ...listed.flat()])].filter(
    (name) => !settings.registries?.some((registry) => registry.name === name),
  );
  if (unknown.length > 0) {
    const remedy = 'Add them to `registries` in the cluster file, or take them off the host.';
    throw refuse(`it has mirrors, CAs or logins for ${unknown.join(', ')}, and the cluster file has none.`, remedy);
  }
}

export function adoptRuntime(at: Attempt, { settings }: Site, node: Node): LazyResource {
  return (found) => {
    const record = recordIn(found);
    if (!found.hasRuntime || record.runtime || !ownsRuntime(settings, node, found)) return undefined;
    return {
      async check() {
        const setup = await at.host.containerdSetup();
        assertSameProgram(setup, settings);
        const losses = readLosses(setup);
        await assertNothingVital(at, settings, node, losses);
        const reason = `Slipway takes it over, and keeps copies of the files that it replaces as *${SUFFIX}`;
        return [
          { what: `containerd ${setup.version}`, reason, restarts: 'containerd' },
          ...losses.other.map((key) => ({
            what: `containerd's ${key}`,
            reason: `goes back to its default, unless a file in ${DROP_IN_FOLDER} sets it`,
          })),
        ];
      },
      async apply() {
        const { bundle } = at.locate(settings).artifacts ?? {};
        const pause = fullNameOf(imagesOf(settings).pause);
        // The new containerd is proved with the release's sandbox image, which a closed network cannot pull.
        const lacksPause = async () =>
          !(await at.host
            .runtime(node.criSocket)
            .hasImage(pause)
            .catch(() => true));
        if (bundle !== undefined && (await lacksPause())) await importImage(at, node, bundle, pause);
        const former = [...(await at.host.read(CONTAINERD_FILES))];
        await at.change.write([
          ...former.map(([path, { content }]) => ({ path: path + SUFFIX, content, mode: 0o600 })),
          preparedFile({ ...record, runtime: true }),
        ]);
      },
    };
  };
}
