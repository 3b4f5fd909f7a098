// The settings of a containerd that Slipway has installed. Any other runtime is left as it is.
import { readSecret } from '../../access/secret.ts';
import { Failure, GO, messageOf } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import {
  CONTAINERD_BINARY,
  CONTAINERD_FILES,
  CONTAINERD_UNIT,
  containerdFiles,
  REGISTRY_FOLDER,
  registryFiles,
  withoutLogins,
} from '../../render/containerd.ts';
import type { File } from '../../render/output.ts';
import { stampDropIn } from '../../render/stamp.ts';
import { type Attempt, until, wait } from '../attempt.ts';
import { diffOf, type Resource } from '../converge.ts';
import { files, modeDifference } from '../resources/files.ts';
import { runningService } from '../resources/service.ts';
import { type Mend, proxyVariables } from './mend.ts';
import { ownsRuntime } from './record.ts';

const START_SECONDS = 60;
const LOG_LINES = 15;

/** As `files`, for those that hold passwords. */
function secretFiles(at: Attempt, wanted: File[]): Resource {
  return {
    ...files(at, wanted),
    async check() {
      const all = await at.host.read(wanted.map(({ path }) => path));
      return wanted.flatMap((file) => {
        const found = all.get(file.path);
        if (!found) return [{ what: file.path, reason: 'missing' }];
        if (found.content === file.content) return modeDifference(file, found) ?? [];
        const diff = diffOf(withoutLogins(found.content), withoutLogins(file.content));
        return [{ what: file.path, reason: 'differs', diff }];
      });
    },
  };
}

function droppedRegistries(at: Attempt, names: string[]): Resource {
  return {
    check: async () =>
      (await at.host.list(REGISTRY_FOLDER))
        .filter((name) => !names.includes(name))
        .map((name) => ({ what: `${REGISTRY_FOLDER}/${name}`, reason: 'no longer in the file' })),
    apply: (differences) => at.change.remove(differences.map(({ what }) => what)),
  };
}

async function restart(at: Attempt, node: Node): Promise<void> {
  const log = () => at.host.journal(CONTAINERD_UNIT, LOG_LINES);
  const remedy = 'Read the log lines for the cause, and check artifacts.containerd and /etc/containerd/conf.d.';
  await at.change.service(CONTAINERD_UNIT, 'restart').catch(async (error: unknown) => {
    if (!(error instanceof Failure) || error.problems[0]?.name !== 'Command') throw error;
    throw new Failure('not-ready', { name: 'CRI', reason: 'containerd did not start.', remedy, evidence: await log() });
  });
  const answers = () =>
    at.host
      .runtime(node.criSocket)
      .version()
      .then(
        () => GO,
        (error: unknown) => wait('CRI', `containerd does not answer: ${messageOf(error)}`, remedy),
      );
  await until(at, START_SECONDS, answers, log);
}

/** In order: the registries, those that were dropped, containerd's own files, and the running service. */
export function runtime(at: Attempt, { settings }: Site, node: Node): Mend[] {
  const registries = at.locate(settings).registries ?? [];

  async function ownFiles(mayLowerOomScore: boolean): Promise<File[]> {
    const logins = [];
    for (const registry of registries) {
      const { login } = registry;
      if (login) logins.push({ registry, username: login.username, password: await readSecret(login.password) });
    }
    return containerdFiles(settings, { logins, proxyVariables: await proxyVariables(at, settings), mayLowerOomScore });
  }
  const inputs = [CONTAINERD_BINARY, ...CONTAINERD_FILES];

  const mends: Mend[] = [
    () => files(at, registryFiles(registries)),
    () =>
      droppedRegistries(
        at,
        registries.map(({ name }) => name),
      ),
    async (found) =>
      secretFiles(at, [...(await ownFiles(found.mayLowerOomScore)), stampDropIn(CONTAINERD_UNIT, inputs)]),
    () => runningService(at, { unit: CONTAINERD_UNIT, inputs }, () => restart(at, node)),
  ];
  return mends.map((mend) => (found) => (ownsRuntime(node, found) ? mend(found) : undefined));
}
