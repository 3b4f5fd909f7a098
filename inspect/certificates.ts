// When the certificates on all hosts expire. It needs SSH only, so it works after they all have.
import type { Expiry } from '../activities/pki/credentials.ts';
import type { ClusterReader } from '../activities/runtime/contract.ts';
import { hostProblems } from '../cluster/gates/ownership.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import { eachHost, runningSite, survey as surveyHosts } from './survey.ts';

export type { Expiry };

export interface HostCertificates {
  address: string;
  name?: string;
  /** Empty for a host that has not joined, or that has `problems`. */
  certificates: Expiry[];
  problems: Problem[];
}

export interface CertificateReport {
  cluster: string;
  checkedAt: number;
  /** Every host was read, and no certificate is expired, missing or unreadable. */
  ok: boolean;
  hosts: HostCertificates[];
}

/** Kubernetes' documentation advises to move this file off the host. */
const isMovedAway = ({ name, fault }: Expiry) => name === 'super-admin.conf' && fault === 'missing';

export async function checkCertificates(
  client: ClusterReader,
  found = surveyHosts(client.read, client.cluster),
): Promise<CertificateReport> {
  const survey = await found;
  const { record } = survey;
  const cluster = client.cluster.name;
  if (survey.hosts.every(({ seen }) => seen && !seen.record) && !record) {
    const reason = `No host belongs to cluster ${cluster} yet.`;
    throw refusal('NoCluster', reason, 'Create it with `slipway apply`.');
  }
  const site = runningSite(client.cluster, survey);
  const hosts = await eachHost(survey.hosts, async ({ spec, seen, problems }): Promise<HostCertificates> => {
    const member = record?.members.find(({ address }) => address === spec.address);
    const host = {
      address: spec.address,
      name: member?.name ?? seen?.record?.name ?? spec.name,
      certificates: [],
      problems,
    };
    if (!seen) return host;
    const foreign = hostProblems(spec, seen, { id: record?.id, name: cluster }, member);
    if (foreign.length > 0 || !(member?.joined || seen.record?.joined)) return { ...host, problems: foreign };
    try {
      const expiries = await client.read(spec, 'readExpiries', site, spec);
      return { ...host, certificates: expiries.filter((each) => !isMovedAway(each)) };
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      return { ...host, problems: error.problems };
    }
  });
  const checkedAt = Date.now();
  const ok = hosts.every(
    ({ certificates, problems }) =>
      problems.length === 0 && certificates.every(({ expiresAt = 0 }) => expiresAt > checkedAt),
  );
  return { cluster, checkedAt, ok, hosts };
}
