// What converging would change. It runs the checks of the very resources that the phases apply.
import { removedApisInUse } from '../access/kubernetes/removed-apis.ts';
import { filesOn, keeperOf } from '../cluster/managed-files.ts';
import { KUBELET_UNIT } from '../cluster/paths.ts';
import { type Phase, PHASE_OF_COMPONENT, phasesIn } from '../cluster/phases.ts';
import type { Change } from '../cluster/plan.ts';
import type { Problem } from '../cluster/problem.ts';
import type { RouteTable } from '../cluster/route-table.ts';
import { isControlPlane, type Site } from '../cluster/site.ts';
import { componentsOf, type Node } from '../cluster/spec.ts';
import { keepsFoundKubelet } from './adoption/kubelet.ts';
import { componentPods } from './control-plane/pods.ts';
import { encryptionCheck } from './encryption/resources.ts';
import { endpointResources } from './endpoint/resources.ts';
import { owedHook } from './node/hook.ts';
import { kubeletResources } from './node/kubelet.ts';
import { networkResources } from './node/network.ts';
import { marks } from './node/nodes.ts';
import { OBJECT_PHASES } from './object-phases.ts';
import { missingAuthorities } from './pki/authorities.ts';
import { kubeconfigs, leafCertificates } from './pki/certs.ts';
import { rotatedKeys } from './pki/keyring.ts';
import { kubeletCertificateDifferences } from './pki/kubelet-certificate.ts';
import { assertImagesBundled } from './prepare/images.ts';
import { preparationResources } from './prepare/resources.ts';
import type { Resource } from './resources/converge.ts';
import { fileDifferences, managedFiles } from './resources/managed-files.ts';
import { unprovedChange } from './resources/previous-unit.ts';
import type { Attempt } from './runtime/attempt.ts';
import { apiOf } from './runtime/clients.ts';

type Check = [Phase, Pick<Resource, 'check'>];

/** Stages that are checked in order, so that a resource knows what those of earlier stages will change. */
type Chain = Check[][];

const inTurn = (phase: Phase, resources: Resource[]): Chain => resources.map((resource) => [[phase, resource]]);

async function changesOf(chains: Chain[], skip: Phase[]): Promise<Change[]> {
  const results = chains.map(async (chain) => {
    const changes: Change[] = [];
    for (const stage of chain) {
      const pending = new Set(changes.map(({ what }) => what));
      const found = stage
        .filter(([phase]) => !skip.includes(phase))
        .map(async ([phase, resource]) => (await resource.check(pending)).map((each) => ({ phase, ...each })));
      changes.push(...(await Promise.all(found)).flat());
    }
    return changes;
  });
  return (await Promise.all(results)).flat();
}

function controlPlaneChecks(at: Attempt, site: Site, node: Node, renewBefore: number): Chain {
  const authorities = async () => (await missingAuthorities(at, site)).map((what) => ({ what, reason: 'missing' }));
  return [
    [
      ['certs', { check: authorities }],
      ['certs', rotatedKeys(at, site)],
      ['certs', leafCertificates(at, site, node, renewBefore)],
      ['kubeconfig', kubeconfigs(at, site, node, renewBefore)],
    ],
    componentsOf(site.settings).map((component) => [
      PHASE_OF_COMPONENT[component],
      componentPods(at, site, node, [component]),
    ]),
  ];
}

/** What a host needs before anything of Kubernetes is put on it. */
function baseline(at: Attempt, site: Site, node: Node): Chain[] {
  return [
    node.prepare ? inTurn('prepare', preparationResources(at, site, node)) : [],
    isControlPlane(node) ? inTurn('endpoint', endpointResources(at, site, node)) : [],
  ];
}

export function inspectNewcomer(at: Attempt, site: Site, node: Node, skip: Phase[]): Promise<Change[]> {
  // Those of containerd are part of its preparation.
  const files = filesOn(site.settings, node).filter(({ usedBy }) => keeperOf(usedBy) !== 'containerd');
  return changesOf(
    [[[['files', { check: () => fileDifferences(at, site, files) }]]], ...baseline(at, site, node)],
    skip,
  );
}

export async function inspectHost(
  at: Attempt,
  site: Site,
  node: Node,
  scope: {
    routes: RouteTable;
    renewBefore: number;
    skip: Phase[];
    afterHook: boolean;
    kubeletVersion?: string;
    uncordon?: boolean;
  },
): Promise<Change[]> {
  const certificate = await kubeletCertificateDifferences(at, site, node);
  // Whatever else makes the kubelet's phase run takes an adopted kubelet over, so the plan must say so.
  const asFound =
    certificate.length === 0 && !scope.uncordon && (await keepsFoundKubelet(at, site, node, scope.kubeletVersion));
  if (!asFound && !scope.skip.includes('kubelet-start')) await assertImagesBundled(at, site, node);
  const kubelet = (
    asFound
      ? []
      : [
          { check: async () => [...certificate, ...(await unprovedChange(at, KUBELET_UNIT))] },
          ...kubeletResources(at, site, node),
        ]
  ).map((resource): Check => ['kubelet-start', resource]);
  const network = site.settings.network === 'builtin' ? networkResources(at, site, node, scope.routes) : [];
  // Under the first phase of the host's own change, so that no other host goes ahead of it.
  const hook: Check = [isControlPlane(node) ? 'certs' : 'mark-control-plane', { check: () => owedHook(at) }];
  const chains = [
    scope.afterHook ? [[hook]] : [],
    inTurn('files', [managedFiles(at, site, node, 'nobody')]),
    ...baseline(at, site, node),
    isControlPlane(node) ? controlPlaneChecks(at, site, node, scope.renewBefore) : [],
    // Only the service, which comes last, depends on the others.
    [kubelet.slice(0, -1), kubelet.slice(-1)],
    inTurn('addon/network', network),
  ];
  return changesOf(chains, scope.skip);
}

export async function inspectNode(at: Attempt, site: Site, node: Node, skip: Phase[]): Promise<Change[]> {
  return changesOf([inTurn('mark-control-plane', [marks(await apiOf(at, site), site, node)])], skip);
}

export async function inspectObjects(at: Attempt, site: Site, skip: Phase[]): Promise<Change[]> {
  const api = await apiOf(at, site);
  const checks = phasesIn('config', 'addon').flatMap((phase) =>
    OBJECT_PHASES[phase].resources(api, site).map((resource): Check => [phase, resource]),
  );
  checks.push(['encryption', encryptionCheck(at, site)]);
  return changesOf([[checks]], skip);
}

/** Those that this host's API server has seen in use, and that the site's version no longer serves. */
export async function removedApis(at: Attempt, site: Site): Promise<Problem[]> {
  return removedApisInUse(await apiOf(at, site), site.settings.version);
}

/** The feature gates that are alpha in the running release, whether they are on or not. */
export async function alphaGates(at: Attempt, site: Site): Promise<string[]> {
  const metrics = await (await apiOf(at, site)).text('/metrics');
  return [...metrics.matchAll(/^kubernetes_feature_enabled\{name="(\w+)",stage="ALPHA"\}/gm)].map(
    ([, name = '']) => name,
  );
}
