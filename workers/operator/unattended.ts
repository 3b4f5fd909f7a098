// The activities of `request`, `backup` and `drift`, with the worker's own file and logins.
import { Context } from '@temporalio/activity';
import { join } from 'node:path';
import { takeBackup } from '../../activities/backup/take.ts';
import type { Read } from '../../activities/runtime/contract.ts';
import type { ActivityDeps } from '../../activities/runtime/run.ts';
import { recordIssue } from '../../audit/history.ts';
import { newRecordId, sourceOf } from '../../audit/origin.ts';
import type { Env } from '../../cluster/env.ts';
import { heldBy } from '../../cluster/gates/ownership.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import type { NotStarted, Planned, UnattendedActivities } from '../../cluster/request.ts';
import manifest from '../../package.json' with { type: 'json' };
import { planIntent } from '../../planner/index.ts';
import { paramsOf, purposeOf } from '../../planner/start.ts';
import { hostReader } from './reader.ts';
import type { ServedFile } from './served-file.ts';

const HEARTBEAT_MS = 2000;

export function unattendedActivities(
  file: ServedFile,
  deps: ActivityDeps,
  env: Env,
  server: () => Promise<string>,
): UnattendedActivities {
  /** A Failure is an answer, and not a reason to try again. */
  async function reading<T>(name: string, work: (read: Read) => Promise<T>): Promise<T | NotStarted> {
    const context = Context.current();
    const pulse = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
    const hosts = hostReader(deps, file.name, env);
    try {
      if (name !== file.name)
        throw refusal('OtherCluster', `This queue serves ${file.name}, not ${name}.`, 'Use its own.');
      return await work(hosts.read);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      const state = error.kind === 'held' ? 'busy' : error.kind === 'refused' ? 'refused' : 'failed';
      return { state, problems: error.problems };
    } finally {
      clearInterval(pulse);
      await hosts.close();
    }
  }

  return {
    planRequest: ({ cluster: name, intent, terms, command }) =>
      reading(name, async (unpinned): Promise<Planned | NotStarted> => {
        const cluster = command?.file ?? (await file.current());
        const read: Read = (contact, ...call) => {
          const hostKey = command?.hostKeys[contact.address] ?? contact.ssh.hostKey;
          return unpinned({ ...contact, ssh: { ...contact.ssh, hostKey } }, ...call);
        };
        // A command has settled with whoever holds the cluster. Work that no person started gives way to any.
        const draft = await planIntent(
          { cluster, read, addonsUnchanged: command?.addonsUnchanged },
          intent,
          ({ claim }) => {
            if (claim && !command) throw heldBy(claim);
          },
        );
        const { kind, digest, empty, warnings } = draft;
        if (empty && !command) return { state: 'empty', problems: [] };
        const { id = newRecordId(Date.now()), takeOver = false } = command ?? {};
        const params = paramsOf(
          cluster,
          draft,
          command ? terms : { source: await sourceOf(file.path, file.layers), ...terms },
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
        return { state: 'planned', digest, intent: purposeOf(cluster, draft).portableIntent, input, warnings };
      }),

    backUp: ({ cluster: name, folder, recipient, actor }) =>
      reading(name, async (read) => {
        const reader = { cluster: await file.current(), read };
        const origin = { actor, release: manifest.version, source: await sourceOf(file.path, file.layers) };
        const { path, sha256, warnings } = await takeBackup(
          {
            ...reader,
            recordIssue: (kind, details, _, found) => recordIssue(reader, found, { ...origin, kind, details }),
          },
          { path: join(folder, `${name}-${newRecordId(Date.now())}.backup`), key: { recipient } },
        );
        return { state: 'done', path, sha256, warnings } as const;
      }),
  };
}
