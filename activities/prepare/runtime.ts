// The settings of a containerd that Slipway has installed. Any other runtime is left as it is.
import { basename, dirname } from 'node:path/posix';
import { readSecret } from '../../access/secret.ts';
import { LINES_SEARCHED } from '../../cluster/cause.ts';
import { type HostBaseline, mayGetRuntime } from '../../cluster/preparation.ts';
import { Failure, GO, messageOf, refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Registry } from '../../cluster/sources.ts';
import type { Node } from '../../cluster/spec.ts';
import { releaseOfProgram } from '../../cluster/supply.ts';
import {
  CONTAINERD_BINARY,
  CONTAINERD_FILES,
  CONTAINERD_UNIT,
  containerdFiles,
  REGISTRY_FOLDER,
  registryFiles,
} from '../../render/containerd.ts';
import type { File } from '../../render/output.ts';
import { stampDropIn } from '../../render/stamp.ts';
import type { Resource } from '../resources/converge.ts';
import { files } from '../resources/files.ts';
import { keptBy, managedFiles } from '../resources/managed-files.ts';
import { runningService } from '../resources/service.ts';
import { type Attempt, untilUp, wait } from '../runtime/attempt.ts';
import type { LazyResource } from './mend.ts';
import { proxyVariables } from './proxy.ts';
import { hasOwnRuntime, ownsRuntime } from './record.ts';

const START_SECONDS = 60;

export const RUNTIME_REMEDY =
  'Read the log lines for the cause, and check artifacts.containerd, artifacts.runc and /etc/containerd/conf.d.';
export const runtimeLog = (at: Attempt) => at.host.journal(CONTAINERD_UNIT, LINES_SEARCHED);

/** Patterns for all that is in the folder of registries. */
export const REGISTRY_SIGNS = [`${REGISTRY_FOLDER}/*`, `${REGISTRY_FOLDER}/.[!.]*`];

function droppedRegistries(at: Attempt, registries: Registry[], { present }: HostBaseline): Resource {
  const dropped = present.filter(
    (path) => dirname(path) === REGISTRY_FOLDER && !registries.some(({ name }) => name === basename(path)),
  );
  return {
    check: () => Promise.resolve(dropped.map((what) => ({ what, reason: 'no longer in the file' }))),
    apply: () => at.change.remove(dropped),
  };
}

export async function restartRuntime(at: Attempt, node: Node): Promise<void> {
  const [log, remedy] = [() => runtimeLog(at), RUNTIME_REMEDY];
  await at.change.service(CONTAINERD_UNIT, 'restart').catch((error: unknown) => {
    if (!(error instanceof Failure) || error.problems[0]?.name !== 'UnitFailed') throw error;
    throw new Failure('not-ready', { ...error.problems[0], name: 'CRI', remedy });
  });
  const answers = () =>
    at.host
      .runtime(node.criSocket)
      .version()
      .then(
        () => GO,
        (error: unknown) => wait('CRI', `containerd does not answer: ${messageOf(error)}`, remedy),
      );
  await untilUp(at, START_SECONDS, answers, log);
}

/** A runtime that answers costs the host no command. */
export async function ownRuntimeIsDown(at: Attempt, node: Node): Promise<boolean> {
  if (!mayGetRuntime(node)) return false;
  const answer = await at.host
    .runtime(node.criSocket)
    .version()
    .catch(() => undefined);
  if (answer || (await at.host.service(CONTAINERD_UNIT)).active) return false;
  return hasOwnRuntime(at, node);
}

export function formerRegistries(at: Attempt, { settings }: Site, node: Node): LazyResource {
  return (found) =>
    ownsRuntime(settings, node, found) ? droppedRegistries(at, settings.registries ?? [], found) : undefined;
}

/** In order: the files, and the running service. */
export function runtime(at: Attempt, site: Site, node: Node): LazyResource[] {
  const { settings } = site;
  const managed = keptBy('containerd', site, node);
  const registries = at.locate(settings).registries ?? [];

  async function ownFiles(found: HostBaseline, version: string, secrets: boolean): Promise<File[]> {
    const logins = [];
    for (const registry of registries) {
      const { login } = registry;
      if (login)
        logins.push({ registry, username: login.username, password: secrets ? await readSecret(login.password) : '' });
    }
    const variables = secrets ? await proxyVariables(at, settings) : (settings.proxy?.variables ?? {});
    const own = containerdFiles(settings, {
      logins,
      proxyVariables: variables,
      mayLowerOomScore: found.mayLowerOomScore,
      version,
      dropInFormats: found.containerd?.dropInFormats ?? [],
    });
    return [...registryFiles(registries), ...own, stampDropIn(CONTAINERD_UNIT, inputs)];
  }
  const inputs = [CONTAINERD_BINARY, ...CONTAINERD_FILES, ...managed.map(({ path }) => path)];

  /** The format follows what the installed program says it is. Only a plan has to go by the file's word. */
  async function settingsFiles(found: HostBaseline, replaced = false): Promise<Resource> {
    const installed = replaced ? undefined : found.containerd?.version;
    const version = installed ?? releaseOfProgram(settings, 'containerd').version;
    return files(at, await ownFiles(found, version, true), await ownFiles(found, version, false));
  }

  const mends: LazyResource[] = [
    () => managedFiles(at, site, node, 'containerd'),
    (found) => ({
      check: async (pending) => (await settingsFiles(found, pending.has('containerd'))).check(pending),
      apply: async (differences) => (await settingsFiles(found)).apply(differences),
    }),
    () => runningService(at, { unit: CONTAINERD_UNIT, inputs }, () => restartRuntime(at, node)),
  ];
  return mends.map((mend) => (found) => {
    if (ownsRuntime(settings, node, found)) return mend(found);
    if (!managed[0]) return undefined;
    const reason = `${managed[0].path} is used by containerd, and Slipway does not manage this host's runtime.`;
    throw refusal(
      'ManagedFile',
      reason,
      'Set prepare: {runtime: adopt}, or remove usedBy and restart containerd yourself.',
    );
  });
}
