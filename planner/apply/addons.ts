import type { Difference } from '../../activities/resources/converge.ts';
import type { Read } from '../../activities/runtime/contract.ts';
import { servingNode } from '../../cluster/kubelet-setting.ts';
import type { Phase } from '../../cluster/phases.ts';
import type { Change } from '../../cluster/plan.ts';
import { Failure } from '../../cluster/problem.ts';
import { type Site, siteOf, trustOf } from '../../cluster/site.ts';
import type { Cluster, HostSpec } from '../../cluster/spec.ts';
import type { Survey } from '../../cluster/survey.ts';

const PLAN_SECONDS = 300;
const NO_SERVER = 'no API server answers';

/** What cannot be looked at must not stop the plan, which may be the one that repairs the cluster. */
function unknown(what: string, error: unknown): Difference[] {
  if (!(error instanceof Failure) || error.kind === 'refused' || error.kind === 'outdated') throw error;
  const words = error.problems.flatMap(({ reason, evidence = [] }) => [reason, ...evidence.slice(-1)]);
  return [{ what, reason: `cannot be compared, so nothing is removed: ${words.join(' ')}` }];
}

async function custom(read: Read, cluster: Cluster, { record }: Survey, site: Site, server?: HostSpec) {
  const { addons = [] } = cluster;
  const host = server ?? site.controlPlane[0];
  if (!host) return [];
  // Without a queue, a read runs on this machine, where the files are.
  const here = { ...host, queue: undefined };
  if (record?.stage !== 'running') return addons.length > 0 ? read(here, 'inspectAddons', { site }, addons, 'new') : [];
  if (!server)
    return addons.length > 0 ? [{ what: 'The addons', reason: `cannot be compared while ${NO_SERVER}` }] : [];
  try {
    if (addons.length === 0 && !(await read(server, 'ownsAddons', site))) return [];
    const pass =
      server.queue === undefined
        ? undefined
        : await read(server, 'signAddonKey', site, await read(here, 'addonKey'), PLAN_SECONDS);
    const stage = record.applied.version === site.settings.version ? 'running' : 'upgrading';
    return await read(here, 'inspectAddons', { site, pass }, addons, stage);
  } catch (error) {
    return unknown('The addons', error);
  }
}

async function serving(read: Read, cluster: Cluster, { record }: Survey, site: Site, server?: HostSpec) {
  const what = "The kubelets' serving certificates";
  const names = new Map(record?.members.map(({ address, name }) => [address, name]));
  const nodes = cluster.hosts.flatMap((host) =>
    host.hold === undefined ? (servingNode(site.settings, { ...host, name: names.get(host.address) ?? '' }) ?? []) : [],
  );
  const members = nodes.filter(({ name }) => name !== '');
  if (nodes.length > 0 && record?.stage !== 'running') return [{ what, reason: 'are approved as the hosts join' }];
  if (members.length === 0 || !server) return [];
  return read(server, 'inspectServing', site, members).catch((error: unknown) => unknown(what, error));
}

/** The plan's changes of the phases `addon/custom` and `kubelet-serving`. */
export async function addonChanges(
  read: Read,
  cluster: Cluster,
  survey: Survey,
  skip: Phase[] = [],
): Promise<Change[]> {
  const site = { ...siteOf(cluster), ...trustOf(survey.record) };
  const server = cluster.hosts.find(({ address }) => address === survey.server);
  const changesOf = async (phase: Phase, look: (...args: Parameters<typeof custom>) => Promise<Difference[]>) =>
    skip.includes(phase) ? [] : (await look(read, cluster, survey, site, server)).map((each) => ({ phase, ...each }));
  return (await Promise.all([changesOf('kubelet-serving', serving), changesOf('addon/custom', custom)])).flat();
}
