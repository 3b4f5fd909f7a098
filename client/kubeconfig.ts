// Personal kubeconfigs. Each key is made here and goes nowhere else.
import { randomBytes, X509Certificate } from 'node:crypto';
import type { Args } from '../activities/runtime/contract.ts';
import type { Note } from '../cluster/audit.ts';
import { type Grant, groupOf } from '../cluster/grants.ts';
import { hostPort } from '../cluster/net.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import { isControlPlane, type Site } from '../cluster/site.ts';
import type { HostObservation } from '../cluster/survey.ts';
import { survey as surveyHosts } from '../inspect/survey.ts';
import { runningRecord } from '../planner/draft.ts';
import { kubeconfigText, readKubeconfig } from '../render/pki/kubeconfigs.ts';
import { expiryOf, generateKey, hashOfCa, publicKeyOf } from '../render/pki/x509.ts';
import type { ClusterClient } from './cluster.ts';

const LONGEST_SECONDS = 365 * 24 * 3600;
const LONGEST_BREAK_GLASS_SECONDS = 8 * 3600;
/** X.509's limit on a common name. */
const LONGEST_NAME = 64;

type Client = Pick<ClusterClient, 'cluster' | 'survey' | 'site' | 'read' | 'recordIssue'>;

export interface KubeconfigRequest {
  user: string;
  seconds: number;
  /** A ClusterRole; by default cluster-admin. */
  role?: string;
  /** Where the role counts; by default everywhere. */
  namespace?: string;
  /** It needs no API server and no binding, may do anything, and cannot be revoked. */
  breakGlass?: boolean;
  reason?: string;
}

export interface PersonalKubeconfig {
  /** What revokes it. Absent for one that cannot be. */
  id?: string;
  role: string;
  namespace?: string;
  user: string;
  server: string;
  expiresAt: number;
  content: string;
}

function assertFit(user: string, seconds: number): void {
  if (user === '' || user.length > LONGEST_NAME || /\p{C}/u.test(user)) {
    throw refusal(
      'Kubeconfig',
      `A user's name has 1 to ${LONGEST_NAME} printable characters.`,
      'Give another with --user.',
    );
  }
  if (/^system:/i.test(user)) {
    throw refusal(
      'Kubeconfig',
      `Names such as ${user} belong to Kubernetes' own components.`,
      'Give your own name with --user.',
    );
  }
  if (!(seconds >= 60 && seconds <= LONGEST_SECONDS)) {
    throw refusal(
      'Kubeconfig',
      'A kubeconfig is valid for at least a minute and at most a year.',
      'Give a --ttl from 1m to 8760h.',
    );
  }
}

/** Undefined for one that breaks the glass. */
function grantFor({ user, seconds, role, namespace, breakGlass }: KubeconfigRequest): Grant | undefined {
  if (!breakGlass) {
    const terms = { role: role?.trim() ?? 'cluster-admin', namespace: namespace?.trim().toLowerCase() };
    return { id: randomBytes(4).toString('hex'), user, ...terms, expiresAt: Date.now() + seconds * 1000 };
  }
  if (role !== undefined || namespace !== undefined)
    throw refusal('Kubeconfig', 'A break-glass kubeconfig may do anything.', 'Leave out --role and --namespace.');
  if (seconds <= LONGEST_BREAK_GLASS_SECONDS) return undefined;
  throw refusal(
    'Kubeconfig',
    'A break-glass kubeconfig cannot be revoked, so it lasts at most 8h.',
    'Give a shorter --ttl.',
  );
}

/** With the first of the hosts that can sign. */
async function signed(client: Client, site: Site, hosts: HostObservation[], request: Args<'signUser'>[1]) {
  const problems = hosts.flatMap((host) => host.problems);
  // Without the record's CA to compare with, a host of another cluster could sign.
  for (const { spec } of hosts.filter(({ seen }) => seen && site.ca)) {
    try {
      return await client.read(spec, 'signUser', site, request);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      problems.push(...error.problems);
    }
  }
  const [reason, remedy] = ['No control-plane host could sign.', 'Bring back any one control-plane host.'];
  throw new Failure('transient', ...problems, { name: 'Kubeconfig', reason, remedy });
}

function unbindable(...problems: Problem[]): Failure {
  const reason = 'The API cannot take the binding that gives a kubeconfig its rights.';
  const remedy = '`slipway kubeconfig --break-glass` needs none. It is short-lived, and cannot be revoked.';
  return new Failure('transient', ...problems, { name: 'Kubeconfig', reason, remedy });
}

/** The record comes before the binding, so that no kubeconfig ever works without one. */
export async function personalKubeconfig(client: Client, given: KubeconfigRequest & Note): Promise<PersonalKubeconfig> {
  const request = { ...given, user: given.user.trim() };
  const { user, seconds } = request;
  assertFit(user, seconds);
  const grant = grantFor(request);
  const { cluster } = client;
  const survey = await surveyHosts(client.read, { ...cluster, hosts: cluster.hosts.filter(isControlPlane) });
  if (!survey.record?.ca && survey.hosts.every(({ seen }) => seen))
    throw refusal('Kubeconfig', `Cluster ${cluster.name} has no CA yet.`, 'Create the cluster with `slipway apply`.');
  const site = client.site(survey);
  const key = await generateKey(site.settings.kubeadm.encryptionAlgorithm);
  const group = grant ? groupOf(grant.id) : 'system:masters';
  const { cert, ca } = await signed(client, site, survey.hosts, { user, group, publicKey: publicKeyOf(key), seconds });
  const [expiresAt, serial] = [expiryOf(cert), new X509Certificate(cert).serialNumber];
  const { id, role = 'cluster-admin', namespace } = grant ?? {};

  async function bind(dryRun: boolean): Promise<void> {
    if (!grant) return;
    const host = cluster.hosts.find(({ address }) => address === survey.server);
    if (!host) throw unbindable();
    await client
      .read(host, 'createGrant', site, { ...grant, expiresAt, ca: hashOfCa(ca) }, dryRun)
      .catch((error: unknown) => {
        throw error instanceof Failure && error.kind !== 'refused' ? unbindable(...error.problems) : error;
      });
  }
  await bind(true);
  const terms: Record<string, string> =
    id === undefined ? { breakGlass: 'true' } : { grant: id, role, ...(namespace && { namespace }) };
  const details = { user, serial, expires: new Date(expiresAt).toISOString(), ca: hashOfCa(ca), ...terms };
  await client.recordIssue('kubeconfig', details, request, survey);
  await bind(false);
  const server = `https://${hostPort(site.endpoint.host, site.endpoint.port)}`;
  const content = kubeconfigText({ clusterName: cluster.name, server, ca, user, namespace, pair: { cert, key } });
  return { id, user, role, namespace, server, expiresAt, content };
}

/** The CAs that a client outside the cluster must trust: during a rotation, both. */
export async function caBundle(client: Pick<Client, 'survey' | 'cluster'>): Promise<string> {
  return runningRecord(client.cluster, await client.survey()).ca ?? '';
}

/** Whether `text` holds nothing but an earlier personal kubeconfig of the same user and server as `fresh`. */
export function isPersonalKubeconfig(text: string, fresh: string): boolean {
  const shape = (config: string) => config.replace(/-data: .*|^ +namespace: .*\n/gm, '');
  return readKubeconfig(text) !== undefined && shape(text) === shape(fresh);
}
