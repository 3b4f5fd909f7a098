// The activities of `request`, `backup` and `drift`, with the worker's own file and logins.
import { Context } from '@temporalio/activity';
import { storeBackup } from '../../activities/backup/stored.ts';
import type { Read } from '../../activities/runtime/contract.ts';
import type { ActivityDeps } from '../../activities/runtime/run.ts';
import { recordIssue } from '../../audit/history.ts';
import { newRecordId, sourceOf } from '../../audit/origin.ts';
import type { Env } from '../../cluster/env.ts';
import { heldBy } from '../../cluster/gates/ownership.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import {
  type NotStarted,
  type Planned,
  type RequestInput,
  SCHEDULER,
  type UnattendedActivities,
} from '../../cluster/request.ts';
import { HEALTH_TITLES } from '../../inspect/overview.ts';
import { statusOf } from '../../inspect/status.ts';
import manifest from '../../package.json' with { type: 'json' };
import { planIntent } from '../../planner/index.ts';
import { paramsOf, purposeOf } from '../../planner/start.ts';
import { hostReader } from './reader.ts';
import type { ServedFile } from './served-file.ts';

const HEARTBEAT_MS = 2000;

const pinned =
  (read: Read, hostKeys: RequestInput['hostKeys']): Read =>
  (contact, ...call) => {
    const hostKey = hostKeys?.[contact.address] ?? contact.ssh.hostKey;
    return read({ ...contact, ssh: { ...contact.ssh, hostKey } }, ...call);
  };

export function unattendedActivities(
  file: ServedFile,
  deps: ActivityDeps,
  env: Env,
  server: () => Promise<string>,
): UnattendedActivities {
  /** A Failure is an answer, and not a reason to try again. */
  async function reading<T>(
    { cluster: name, hostKeys }: Pick<RequestInput, 'cluster' | 'hostKeys'>,
    work: (read: Read) => Promise<T>,
  ): Promise<T | NotStarted> {
    const context = Context.current();
    const pulse = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
    const hosts = hostReader(deps, file.name, env);
    try {
      if (name !== file.name)
        throw refusal('OtherCluster', `This queue serves ${file.name}, not ${name}.`, 'Use its own.');
      return await work(pinned(hosts.read, hostKeys));
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      const state = error.kind === 'held' ? 'busy' : error.kind === 'refused' ? 'refused' : 'failed';
      return { state, problems: error.problems };
    } finally {
      clearInterval(pulse);
      await hosts.close();
    }
  }

  async function plan(read: Read, { intent, terms, command }: Parameters<UnattendedActivities['planRequest']>[0]) {
    const { backups, notify } = file.cluster;
    const cluster = command ? { ...command.file, backups, notify } : await file.current();
    const planning = { cluster, read, cache: deps.cache, addonsUnchanged: command?.addonsUnchanged };
    // A command has settled with whoever holds the cluster. Work that no person started gives way to any.
    const draft = await planIntent(planning, intent, ({ claim }) => {
      if (claim && !command && claim.operation !== terms.displaces) throw heldBy(claim);
    });
    const { kind, digest, empty, warnings } = draft;
    if (empty && !command) return { state: 'empty', problems: [] } satisfies NotStarted;
    const { id = newRecordId(Date.now()), takeOver = false } = command ?? {};
    const params = paramsOf(
      cluster,
      draft,
      command ? terms : { ...terms, source: await sourceOf(file.path, file.layers) },
    );
    const input = {
      ...params,
      format: 1,
      id,
      kind,
      actor: terms.actor.name,
      server: await server(),
      takeOver,
    } as const;
    return {
      state: 'planned',
      digest,
      intent: purposeOf(cluster, draft).portableIntent,
      input,
      warnings,
    } satisfies Planned;
  }

  return {
    planRequest: (input) => reading(input, (read) => plan(read, input)),
    backUp: (input) =>
      reading(input, async (read) => {
        const reader = { cluster: await file.current(), read };
        const origin = { actor: SCHEDULER, release: manifest.version, source: await sourceOf(file.path, file.layers) };
        const { path, warnings } = await storeBackup(
          {
            ...reader,
            recordIssue: (kind, details, _, found) => recordIssue(reader, found, { ...origin, kind, details }),
          },
          deps.cache,
        );
        return { state: 'done', path, warnings } as const;
      }),
    async healthProblems(input) {
      const found = await reading(input, (read) =>
        statusOf({ cluster: file.cluster, read, current: () => Promise.resolve(undefined) }),
      );
      if ('problems' in found) return found.problems;
      if (found.health === 'healthy') return [];
      const errors = found.findings.filter(({ severity }) => severity === 'error');
      const reason = `Its health is: ${HEALTH_TITLES[found.health]}.`;
      return errors.length > 0 ? errors : [{ name: 'Health', reason, remedy: '`slipway status` says why.' }];
    },
    webhooksOf: () => Promise.resolve(file.cluster.notify ?? []),
  };
}
