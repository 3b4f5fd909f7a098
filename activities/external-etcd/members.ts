// An external etcd, seen from a control-plane host through the API server's own credentials. Nothing here changes it.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { Credentials, Etcd } from '../../access/host.ts';
import type { EtcdStatus, Membership } from '../../cluster/etcd.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import type { ExternalEtcd } from '../../cluster/spec.ts';
import type { Attempt } from '../runtime/attempt.ts';

export interface Endpoint {
  url: string;
  etcd: Etcd;
  status?: EtcdStatus;
  /** Absent when it is healthy. */
  complaint?: string;
}

export const ETCD_REMEDY =
  "Check that etcd runs, that the control-plane hosts reach it, and that it accepts etcd.external's certificate.";

/** Transient, because another control-plane host may have good ones. */
function badFile(reason: string): Failure {
  const remedy = 'Put the files that etcd.external names on every control-plane host. Slipway never writes them.';
  return new Failure('transient', { name: 'ExternalEtcdFiles', reason, remedy });
}

async function credentialsOf(at: Attempt, { caFile, certFile, keyFile }: ExternalEtcd): Promise<Credentials> {
  const paths = [...new Set([caFile, certFile, keyFile])].filter((path) => path !== undefined);
  const found = await at.host.read(paths);
  const missing = paths.filter((path) => !found.has(path));
  if (missing.length > 0) throw badFile(`These files of etcd.external are missing: ${missing.join(', ')}.`);
  const textOf = (path = '') => found.get(path)?.content ?? '';
  function parsed<T>(path: string, what: string, parse: (pem: string) => T): T {
    try {
      return parse(textOf(path));
    } catch {
      throw badFile(`${path} is not ${what} in PEM form.`);
    }
  }
  const certificateIn = (path: string) => parsed(path, 'a certificate', (pem) => new X509Certificate(pem));
  if (caFile !== undefined) certificateIn(caFile);
  if (certFile !== undefined && keyFile !== undefined) {
    const certificate = certificateIn(certFile);
    if (!certificate.checkPrivateKey(parsed(keyFile, 'an unencrypted private key', createPrivateKey)))
      throw badFile(`${keyFile} is not the key of ${certFile}.`);
    const end = new Date(certificate.validTo);
    if (end.getTime() < Date.now()) throw badFile(`${certFile} expired at ${end.toISOString()}.`);
  }
  return { ca: textOf(caFile), cert: textOf(certFile), key: textOf(keyFile) };
}

/** Each endpoint as it answers now, the leader first and those that are unwell last. */
export async function endpointsOf(at: Attempt, external: ExternalEtcd, patient = false): Promise<Endpoint[]> {
  const credentials = await credentialsOf(at, external);
  const asked = external.endpoints.map(async (url): Promise<Endpoint> => {
    const etcd = at.host.etcd(url, credentials);
    try {
      const status = await etcd.status(patient);
      if (status.healthy) return { url, etcd, status };
      return {
        url,
        etcd,
        status,
        complaint: `etcd at ${url} is unhealthy: ${status.errors.join(', ') || 'no leader'}`,
      };
    } catch (error) {
      return { url, etcd, complaint: `${url} cannot be used: ${messageOf(error)}` };
    }
  });
  const rank = ({ status }: Endpoint) =>
    status ? [status.healthy && status.leader === status.id, status.healthy, true].indexOf(true) : 3;
  return (await Promise.all(asked)).sort((a, b) => rank(a) - rank(b));
}

/** The best of them, which may be without a quorum. */
export function bestOf(endpoints: Endpoint[]): Etcd {
  if (endpoints[0]?.status) return endpoints[0].etcd;
  const reason = `No endpoint of the external etcd answers. ${endpoints.map(({ complaint }) => complaint).join('; ')}`;
  throw new Failure('transient', { name: 'ExternalEtcd', reason, remedy: ETCD_REMEDY });
}

/** The member behind each endpoint. One that is silent goes by its URL. */
export async function externalMembers(at: Attempt, external: ExternalEtcd, patient = false): Promise<Membership> {
  const endpoints = await endpointsOf(at, external, patient);
  const members = await bestOf(endpoints).members();
  const seen = endpoints.map(({ url, status }): Membership[number] => {
    const member = members.find(({ id }) => id === status?.id) ?? { id: url, name: url, peerUrls: [], learner: false };
    const healthy = status?.healthy ?? false;
    return {
      ...member,
      healthy,
      leader: healthy && status?.leader === member.id,
      alarms: status?.alarms,
      slow: status?.slow,
      external: true,
    };
  });
  return seen.filter(({ id }, index) => seen.findIndex((other) => other.id === id) === index);
}
