// What `certs renew` would do.
import { count } from '../cluster/lists.ts';
import { membersOf } from '../cluster/members.ts';
import { isControlPlane } from '../cluster/site.ts';
import type { Cluster } from '../cluster/spec.ts';
import type { Survey } from '../cluster/survey.ts';
import { basisOf } from '../inspect/survey.ts';
import { type Draft, settledRecord } from './draft.ts';

export function draftRenewal(cluster: Cluster, survey: Survey): Draft {
  const { certFile } = settledRecord(cluster, survey).applied.kubeadm.etcd.external ?? {};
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
    empty: false,
    invoked: { command: 'renew' },
    params: { cluster, basis: basisOf(survey, known) },
  };
}
