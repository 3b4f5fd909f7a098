// What `rollback` would do.
import { WAY_BACK } from '../cluster/gates/skew.ts';
import { membersOf } from '../cluster/members.ts';
import { refusal } from '../cluster/problem.ts';
import { isControlPlane } from '../cluster/site.ts';
import { listOf } from '../cluster/words.ts';
import { basisOf, runningSite } from '../inspect/survey.ts';
import { type Draft, type Planning, settledRecord } from './draft.ts';

export async function draftRollback(planning: Planning): Promise<Draft> {
  const { cluster, read } = planning;
  const survey = await planning.survey();
  const { trial, started, members } = settledRecord(cluster, survey);
  if (!trial) {
    const remedy = `To take a change of settings back, undo it in the file and run \`slipway apply\`. ${WAY_BACK}`;
    throw refusal('NoTrial', `Cluster ${cluster.name} runs ${started}, and no trial is on.`, remedy);
  }
  const servers = members.filter(isControlPlane);
  for (const { address, name } of servers) {
    const spec = cluster.hosts.find((host) => host.address === address);
    const reason = `A rollback needs every control-plane host, and ${name} is ${spec ? 'held' : 'not in the file'}.`;
    if (!spec || spec.hold !== undefined)
      throw refusal('ControlPlaneAbsent', reason, 'Bring it in, or remove it.', address);
  }
  const known = membersOf(cluster, survey);
  const site = runningSite(cluster, survey);
  const unhealthy = await Promise.all(
    known
      .filter(({ node }) => isControlPlane(node))
      .map(async ({ node }) => ((await read(node, 'componentsDown', site, node)).length > 0 ? [node.address] : [])),
  );
  return {
    kind: 'rollback',
    detail: [],
    summary: [
      `End the trial of ${trial.to} on ${cluster.name}, and bring ${started} back. No write is lost.`,
      `  on ${listOf(servers.map(({ name }) => name))}: restart the API server, controller manager and scheduler, host by host`,
    ],
    warnings: survey.hosts.flatMap(({ problems }) => problems),
    empty: false,
    invoked: { command: 'rollback' },
    params: { cluster, basis: basisOf(survey, known, unhealthy.flat()) },
  };
}
