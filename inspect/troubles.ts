// One word for how a cluster stands, and a few for each host.
import type { HostStatus, Status } from './status.ts';

/** Its root causes, each with its symptoms. A host that has none of its own may still show the symptoms of another's. */
export function troublesOf(host: HostStatus, { apiAnswers, findings }: Status): string[] {
  const causes = findings.filter((finding) => finding.host === host.address && finding.severity === 'error');
  if (causes.length > 0) return causes.flatMap((cause) => [cause, ...cause.symptoms]).map(({ reason }) => reason);
  const { problems, down, node, etcd, joined } = host;
  return [
    ...problems.map(({ reason }) => reason),
    ...down.map((what) => `Down: ${what}`),
    ...(node?.ready === false ? [`Not Ready${node.complaint ? `: ${node.complaint}` : '.'}`] : []),
    ...(etcd?.healthy === false ? ['Its etcd member is unhealthy.'] : []),
    ...(joined === true && apiAnswers && !node ? ['It has no Node.'] : []),
  ];
}
