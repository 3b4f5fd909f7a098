// What `certs renew` would do.
import type { RenewParams } from '../cluster/inputs.ts';
import { count } from '../cluster/lists.ts';
import { membersOf } from '../cluster/members.ts';
import type { ClusterRecord } from '../cluster/records.ts';
import { isControlPlane } from '../cluster/site.ts';
import type { Survey } from '../cluster/survey.ts';
import { checkCertificates } from '../inspect/certificates.ts';
import { basisOf } from '../inspect/survey.ts';
import { validityOf } from '../render/pki/index.ts';
import { type Draft, type Planning, settledRecord } from './draft.ts';

/** Before `status` would warn, with time for some change windows to pass. */
const DUE_DAYS = 45;

async function isDue(planning: Planning, survey: Survey, { applied }: ClusterRecord): Promise<boolean> {
  const { hosts, checkedAt } = await checkCertificates(planning, Promise.resolve(survey));
  const ahead = Math.min(DUE_DAYS * 24 * 3600, validityOf(applied).leaf / 8) * 1000;
  // A kubelet renews its own until a tenth of its time is left.
  const lead = (type: string) => (type === 'kubelet' ? ahead * 0.75 : ahead);
  return hosts
    .filter(({ address }) => planning.cluster.hosts.some((host) => host.address === address && host.hold === undefined))
    .flatMap(({ certificates }) => certificates)
    .some(
      ({ type, expiresAt = Infinity }) =>
        type !== 'authority' && type !== 'external' && expiresAt < checkedAt + lead(type),
    );
}

export async function draftRenewal(planning: Planning, whenDue?: true): Promise<Draft<RenewParams>> {
  const { cluster } = planning;
  const survey = await planning.survey();
  const record = settledRecord(cluster, survey);
  const { certFile } = record.applied.kubeadm.etcd.external ?? {};
  const known = membersOf(cluster, survey);
  const hosts = known.filter(({ node, member }) => member.joined && node.hold === undefined);
  const servers = hosts.filter(({ node }) => isControlPlane(node)).length;
  const summary = [
    `Renew the certificates of ${cluster.name}. The CAs stay as they are.`,
    `  on ${count(servers, 'control-plane host')}: every leaf certificate and kubeconfig, then restart the components, host by host`,
    `  on ${count(hosts.length, 'host')}: the kubelet's client certificate, then restart the kubelet`,
    ...(certFile ? [`  not ${certFile}: replace that yourself, and \`slipway apply\` restarts the API servers`] : []),
  ];
  return {
    kind: 'renewCertificates',
    detail: [],
    summary,
    warnings: survey.hosts.flatMap(({ problems }) => problems),
    empty: whenDue === true && !(await isDue(planning, survey, record)),
    invoked: { command: 'renew' },
    params: { cluster, basis: basisOf(survey, known), inWindows: whenDue },
  };
}
