// Changing the kubelet of a host that is in service. The new one is proved, or else the former is put back.
import type { Kubernetes } from '../../access/host.ts';
import { withCause } from '../../cluster/cause.ts';
import { FILE_INDEX, HOST_RECORD, KUBELET_BINARY, KUBELET_UNIT } from '../../cluster/paths.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { COMPONENTS, type Node } from '../../cluster/spec.ts';
import { minorOf, OLDEST_MINOR } from '../../cluster/versions.ts';
import { KUBELET_SETTINGS, kubeletFiles } from '../../render/kubelet.ts';
import { converge } from '../resources/converge.ts';
import { files } from '../resources/files.ts';
import { READ_THE_LOG } from '../resources/instance.ts';
import { clearInbox, keptBy } from '../resources/managed-files.ts';
import { changeOrPutBack } from '../resources/previous-unit.ts';
import { halt } from '../resources/swap.ts';
import { type Attempt, soak } from '../runtime/attempt.ts';
import { awaitKubelet, kubeletLog, kubeletsApi, reporting, troublesOf } from './kubelet-health.ts';
import { awaitStaticPods, kubeletDifferences, kubeletResources, passGate, runsControlPlane } from './kubelet.ts';
import { findNode } from './nodes.ts';
import { RELEASES, stageKubelet } from './stage.ts';

const SOAK_POLLS = 10;
/** A kubelet reports its Node's conditions every ten seconds, and new settings may show in no earlier report. */
const SETTINGS_SOAK_POLLS = 40;
const SOAKS = 3;

/** Not if the files only change form with the release, as when a flag moves into the configuration. */
async function changesSettings(at: Attempt, site: Site, node: Node, api: Kubernetes, paths: string[]) {
  const isSetting = (path: string) => Object.values(KUBELET_SETTINGS).includes(path);
  if (!paths.some(isSetting)) return false;
  const version = (await findNode(api, node.name).catch(() => undefined))?.version;
  if (!version || minorOf(version) < OLDEST_MINOR) return true;
  const unchanged = files(at, kubeletFiles({ ...site.settings, version }, node));
  return (await unchanged.check(new Set())).some(({ what }) => isSetting(what));
}

export async function changeKubelet(at: Attempt, site: Site, node: Node): Promise<void> {
  const paths = (await kubeletDifferences(at, site, node)).map(({ what }) => what);
  await passGate(at, site, node, () => Promise.resolve(paths.length > 0));
  const managed = keptBy('kubelet', site, node);
  const programs = paths.filter((path) => path === KUBELET_BINARY);
  if (programs.length > 0) await stageKubelet(at, site, node);
  const [api, controlPlane] = await Promise.all([kubeletsApi(at, site, node), runsControlPlane(at, site)]);
  const former = await troublesOf(api, node.name).catch(() => undefined);
  const newSettings =
    managed.some(({ path }) => paths.includes(path)) || (await changesSettings(at, site, node, api, paths));
  const restarts = async () => (await at.host.service(KUBELET_UNIT)).restarts;

  async function awaitInService(complaint: () => Promise<string | undefined>): Promise<void> {
    if (controlPlane) await awaitStaticPods(at, site, node);
    await awaitKubelet(at, site, node, complaint);
  }

  async function change(): Promise<void> {
    let complaint: (() => Promise<string | undefined>) | undefined;
    const started = async () => void (complaint = await reporting(api, node.name, former));
    await converge(at, ...kubeletResources(at, site, node, started));
    complaint ??= await reporting(api, node.name, former);
    for (let round = 1; round <= SOAKS; round++) {
      const before = await restarts();
      await awaitInService(complaint);
      await soak(at, newSettings ? SETTINGS_SOAK_POLLS : SOAK_POLLS, 'the kubelet');
      await awaitInService(complaint);
      if ((await restarts()) === before) return;
    }
    const problem = { name: 'KubeletHealth', reason: 'The kubelet does not stay up.', remedy: READ_THE_LOG };
    throw new Failure('refused', withCause(problem, await kubeletLog(at, node), 'exited'));
  }

  await changeOrPutBack(at, {
    unit: KUBELET_UNIT,
    title: `the kubelet on ${node.name}`,
    // The record says whose kubelet runs.
    files: [
      HOST_RECORD,
      FILE_INDEX,
      ...paths.filter((path) => path.startsWith('/') && ![KUBELET_BINARY, RELEASES].includes(path)),
    ],
    programs,
    faults: ['KubeletHealth', 'ComponentHealth'],
    change,
    async revert(restore, kept) {
      await halt(at, node, controlPlane && kept.length > 0 ? COMPONENTS : []);
      await restore();
      await at.change.service(KUBELET_UNIT, 'restart');
      // The former kubelet may use another endpoint than the one that has just failed.
      await awaitInService(former ? await reporting(api, node.name, former) : () => Promise.resolve(undefined));
    },
  });
  await clearInbox(at, managed);
}
