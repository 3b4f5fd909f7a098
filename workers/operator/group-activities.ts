// The activities of a task queue. Each runs with the file and logins of the one cluster that it is for.
import { Context } from '@temporalio/activity';
import { ApplicationFailure } from '@temporalio/common';
import { createActivities } from '../../activities/index.ts';
import { type ActivityDeps, NAMES } from '../../activities/runtime/run.ts';
import type { Env } from '../../cluster/env.ts';
import type { Needs } from '../../cluster/probe.ts';
import { alertActivities } from './alerts.ts';
import { clusterOfCall } from './cluster-of-call.ts';
import { ServedFile } from './served-file.ts';
import { ServedGroup } from './served-group.ts';
import { unattendedActivities } from './unattended.ts';

type Activities = Record<string, (...args: unknown[]) => unknown>;

export interface ClusterServices {
  env: Env;
  server: () => Promise<string>;
  depsFor(file: ServedFile): ActivityDeps;
  reload(): Promise<void>;
}

export function groupActivities(group: ServedGroup, services: ClusterServices): object {
  const made = new WeakMap<ServedFile, Activities>();
  function activitiesOf(file: ServedFile): Activities {
    const deps = services.depsFor(file);
    const checkNeeds = (needs: Needs) => services.reload().then(() => file.lacks(needs, deps.cache));
    const own = {
      ...createActivities(deps),
      ...unattendedActivities(file, deps, services.env, services.server),
      checkNeeds,
    };
    return made.set(file, own as unknown as Activities).get(file) ?? {};
  }
  const dispatch =
    (name: string) =>
    async (...args: unknown[]) => {
      const cluster = clusterOfCall(Context.current().info.workflowExecution?.workflowId ?? '', args[0]);
      const find = () => (group.fleet ? group.files.find((each) => each.name === cluster) : group.files[0]);
      const file = find() ?? (await services.reload().then(find));
      if (file) return (made.get(file) ?? activitiesOf(file))[name]?.(...args);
      // A probe of the fleet itself.
      if (name === 'checkNeeds' && cluster === '') return [];
      const reason = `The worker's fleet has no usable file of cluster ${cluster}.`;
      const problem = {
        name: 'WorkerFiles',
        reason,
        remedy: "Add or mend it. The worker's log says what is wrong with a file.",
      };
      if (name === 'checkNeeds') return [problem];
      throw ApplicationFailure.nonRetryable(reason, 'refused', [problem], []);
    };
  const names = [...NAMES, 'planRequest', 'backUp', 'healthProblems', 'webhooksOf', 'checkNeeds'];
  return { ...Object.fromEntries(names.map((name) => [name, dispatch(name)])), ...alertActivities };
}
