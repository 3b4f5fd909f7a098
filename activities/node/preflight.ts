// A host's first steps: a look at it, the checks, and the record that marks it as this cluster's.
import type { Facts } from '../../cluster/facts.ts';
import { hostProblems } from '../../cluster/gates/ownership.ts';
import { findingsOf } from '../../cluster/gates/preflight-check.ts';
import { REACHABILITY } from '../../cluster/gates/preflight-probes.ts';
import { judgeUpgrade, waive } from '../../cluster/gates/preflight.ts';
import { HOST_RECORD } from '../../cluster/paths.ts';
import { Failure, type Problem } from '../../cluster/problem.ts';
import type { HostRecord, Member } from '../../cluster/records.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import { componentsOf, type HostSpec, type Node } from '../../cluster/spec.ts';
import { identified, type Observation } from '../../cluster/survey.ts';
import { kubeletFiles } from '../../render/kubelet.ts';
import { readEncryptionFile } from '../../render/pki/encryption.ts';
import { manifestPath, staticPod } from '../../render/static-pods.ts';
import { hasEtcdData } from '../etcd/member.ts';
import { assertImagesBundled } from '../prepare/images.ts';
import { converge } from '../resources/converge.ts';
import { files } from '../resources/files.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';
import { readBookkeeping } from '../state/claim.ts';
import { hostRecordIn, hostRecordOf, recordFile } from '../state/records.ts';
import { oweKubeletRestart } from './kubelet.ts';
import { preflightFindings, probePeers } from './preflight-checks.ts';
import { kubeletArtifact } from './stage.ts';

async function readHostRecord(at: Attempt): Promise<HostRecord | undefined> {
  return hostRecordIn(await at.host.read([HOST_RECORD]));
}

/** What kubeadm, or an edit by hand, may have given it beyond the cluster's record. */
async function observeApiServer(at: Attempt): Promise<Pick<Observation, 'apiServerVersion' | 'ownEncryption'>> {
  const manifest = (await readFile(at, manifestPath('kube-apiserver'))) ?? '';
  const path = /^[^#\n]*--encryption-provider-config=(\/[^\s"']+)/m.exec(manifest)?.[1];
  const slipways = path !== undefined && readEncryptionFile((await readFile(at, path)) ?? '') !== undefined;
  return {
    apiServerVersion: /kube-apiserver:v(\d+\.\d+\.\d+)/.exec(manifest)?.[1],
    ownEncryption: slipways ? undefined : path,
  };
}

export async function observe(at: Attempt, site: Site): Promise<Observation> {
  const [facts, bookkeeping, record, etcdData, apiServer] = await Promise.all([
    at.host.facts(),
    readBookkeeping(at),
    readHostRecord(at),
    hasEtcdData(at, site.settings),
    observeApiServer(at),
  ]);
  return { ...bookkeeping, facts, record, etcdData, ...apiServer, hostKey: await at.host.hostKey() };
}

export async function runChecks(
  at: Attempt,
  site: Site,
  spec: HostSpec,
  seen: Observation,
  ignore: string[],
): Promise<{ errors: Problem[]; warnings: Problem[] }> {
  const { settings, endpoint, controlPlane: peers } = site;
  const findings = await preflightFindings(at.host, {
    settings,
    spec,
    facts: seen.facts,
    ours: !!seen.record,
    peers,
    firewalled: settings.preparation?.firewall === 'keep' ? [] : site.firewalled,
    endpoint,
  });
  return waive(findings, [...spec.ignorePreflightErrors, ...ignore]);
}

/** What would stop a member's kubelet at any of these versions, found before the point of no return. */
export async function upgradeChecks(
  at: Attempt,
  site: Site,
  node: Node,
  facts: Facts,
  versions: string[],
  ignore: string[],
): Promise<{ errors: Problem[]; warnings: Problem[] }> {
  // One that is down may be what this very upgrade repairs.
  const runtime = await at.host
    .runtime(node.criSocket)
    .version()
    .catch(() => undefined);
  const byHop = versions.map((version) =>
    judgeUpgrade({ settings: { ...site.settings, version }, spec: node, facts, runtime }),
  );
  return waive(byHop.find((findings) => findings.length > 0) ?? [], [...node.ignorePreflightErrors, ...ignore]);
}

/** Fails where joining or upgrading the host would: on a patch that does not apply, or a kubelet or image that is lacking. */
export async function rehearse(at: Attempt, site: Site, node: Node): Promise<void> {
  if (isControlPlane(node))
    for (const component of componentsOf(site.settings)) staticPod(component, site.settings, node);
  kubeletFiles(site.settings, node);
  await kubeletArtifact(at, site, node);
  await assertImagesBundled(at, site, node);
}

export interface Admission {
  node: Node;
  member: Member;
  warnings: Problem[];
}

/** Only reads. The checks are for a host that has yet to join; one that has is only identified. */
export async function preflight(
  at: Attempt,
  site: Site,
  spec: HostSpec,
  expected: { cluster: HostRecord['cluster']; member?: Member; ignore: string[] },
): Promise<Admission> {
  const seen = await observe(at, site);
  const problems = hostProblems(spec, seen, expected.cluster, expected.member);
  if (problems.length > 0) throw new Failure('refused', ...problems);
  const { errors, warnings } = seen.record?.joined
    ? { errors: [], warnings: [] }
    : await runChecks(at, site, spec, seen, expected.ignore);
  if (errors.length > 0) throw new Failure('refused', ...errors);
  return { ...identified(spec, seen, expected.member), warnings };
}

function writeHostRecord(at: Attempt, { settings }: Site, node: Node, cluster: HostRecord['cluster'], joined: boolean) {
  return converge(at, files(at, [recordFile(HOST_RECORD, hostRecordOf(settings, node, cluster, joined))]));
}

/** The first change on a host. */
export async function enroll(at: Attempt, site: Site, node: Node, cluster: HostRecord['cluster']): Promise<void> {
  if ((await readHostRecord(at))?.joined) await oweKubeletRestart(at);
  await writeHostRecord(at, site, node, cluster, false);
}

/** The last change of a join. From here on the host changes only under the rollout policy. */
export function markJoined(at: Attempt, site: Site, node: Node, cluster: HostRecord['cluster']): Promise<void> {
  return writeHostRecord(at, site, node, cluster, true);
}

/** The probe that preflight left out for control-plane hosts whose firewalls were still shut. */
export async function assertReachable(at: Attempt, peers: HostSpec[], ignore: string[]): Promise<void> {
  const unreachablePeers = (await probePeers(at.host, peers)).unreachable;
  const { errors } = waive(findingsOf(REACHABILITY, at.contact.address, { unreachablePeers }), ignore);
  if (errors.length > 0) throw new Failure('refused', ...errors);
}
