// A personal admin kubeconfig. Its key is made here and goes nowhere else, and no API server is needed.
import { X509Certificate } from 'node:crypto';
import type { Note } from '../cluster/audit.ts';
import { Failure, refusal } from '../cluster/problem.ts';
import { hostPort } from '../cluster/net.ts';
import { kubeconfigText, readKubeconfig } from '../render/pki/kubeconfigs.ts';
import { expiryOf, generateKey, publicKeyOf } from '../render/pki/x509.ts';
import type { ClusterClient } from './cluster.ts';

const LONGEST_SECONDS = 365 * 24 * 3600;
/** X.509's limit on a common name. */
const LONGEST_NAME = 64;

export interface PersonalKubeconfig {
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

export async function personalKubeconfig(
  client: Pick<ClusterClient, 'cluster' | 'survey' | 'site' | 'read' | 'recordIssue'>,
  request: { user: string; seconds: number } & Note,
): Promise<PersonalKubeconfig> {
  const [user, seconds] = [request.user.trim(), request.seconds];
  assertFit(user, seconds);
  const survey = await client.survey();
  const hosts = survey.hosts.filter(({ spec }) => spec.role === 'control-plane');
  const problems = hosts.flatMap((host) => host.problems);
  if (!survey.record?.ca && hosts.every(({ seen }) => seen)) {
    throw refusal(
      'Kubeconfig',
      `Cluster ${client.cluster.name} has no CA yet.`,
      'Create the cluster with `slipway apply`.',
    );
  }

  const site = client.site(survey);
  const key = await generateKey(site.settings.kubeadm.encryptionAlgorithm);
  const server = `https://${hostPort(site.endpoint.host, site.endpoint.port)}`;
  // Without the record's CA to compare with, a host of another cluster could sign.
  for (const { spec } of hosts.filter(({ seen }) => seen && site.ca)) {
    const signed = await client
      .read(spec, 'signAdmin', site, { user, publicKey: publicKeyOf(key), seconds })
      .catch((error: unknown) => {
        if (!(error instanceof Failure)) throw error;
        problems.push(...error.problems);
      });
    if (!signed) continue;
    const { cert, ca } = signed;
    const [expiresAt, serial] = [expiryOf(cert), new X509Certificate(cert).serialNumber];
    await client.recordIssue(
      'kubeconfig',
      { user, serial, expires: new Date(expiresAt).toISOString() },
      request,
      survey,
    );
    const content = kubeconfigText({ clusterName: client.cluster.name, server, ca, user, pair: { cert, key } });
    return { user, server, expiresAt, content };
  }
  const remedy = 'Bring back any one control-plane host.';
  throw new Failure('transient', ...problems, {
    name: 'Kubeconfig',
    reason: 'No control-plane host could sign.',
    remedy,
  });
}

/** Whether `text` holds nothing but an earlier personal kubeconfig of the same user and server as `fresh`. */
export function isPersonalKubeconfig(text: string, fresh: string): boolean {
  const shape = (config: string) => config.replace(/-data: .*/g, '');
  return readKubeconfig(text) !== undefined && shape(text) === shape(fresh);
}
