// What the operator must have put in place before a control plane can be made or changed.
import type { Holding } from '../../activities/external-etcd/check.ts';
import type { Read } from '../../activities/runtime/contract.ts';
import { etcdPrefixOf } from '../../cluster/etcd.ts';
import { externalCa } from '../../cluster/gates/lifecycle.ts';
import { canonical } from '../../cluster/json.ts';
import { Failure, type Problem } from '../../cluster/problem.ts';
import type { ClusterRecord } from '../../cluster/records.ts';
import { isControlPlane, type Site } from '../../cluster/site.ts';
import type { HostSpec, Settings } from '../../cluster/spec.ts';
import type { AssessedHost } from './assess.ts';

const placeOfData = (settings: Settings) =>
  canonical([settings.kubeadm.etcd.external?.endpoints ?? [], etcdPrefixOf(settings)]);

/** Between its founding and its first API server, a cluster may or may not have data. */
function holdingOf(record: ClusterRecord | undefined, { settings }: Site): Holding | undefined {
  if (!record || record.stage === 'new') return 'none';
  if (record.stage !== 'running') return undefined;
  return placeOfData(record.applied) === placeOfData(settings) ? 'some' : 'ours';
}

/** A key that one host lacks is copied from another: from any once the CAs are `made`, and before that from the first. */
async function externalCas(read: Read, site: Site, servers: HostSpec[], made: boolean): Promise<Problem[]> {
  const answers = await Promise.allSettled(
    servers.map(async (spec) => (await read(spec, 'heldAuthorities', site)).map((ca) => ({ ...ca, spec }))),
  );
  if (servers.length < site.controlPlane.length || answers.some(({ status }) => status === 'rejected')) return [];
  const held = answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []));
  const keys = held.filter(({ hasKey, spec }) => hasKey && (made || spec === servers[0]));
  return held
    .filter(({ cert, hasKey }) => !hasKey && !keys.some((other) => other.cert === cert))
    .map(({ cert, spec }) => ({ ...externalCa(cert), host: spec.address }));
}

export async function checkPrerequisites(
  read: Read,
  site: Site,
  record: ClusterRecord | undefined,
  hosts: AssessedHost[],
): Promise<{ errors: Problem[]; warnings: Problem[] }> {
  const servers = hosts.filter(({ spec, seen }) => seen && isControlPlane(spec));
  const errors = await externalCas(
    read,
    site,
    servers.map(({ spec }) => spec),
    record?.ca !== undefined,
  );
  if (!site.settings.kubeadm.etcd.external) return { errors, warnings: [] };
  const warnings = servers
    .filter(({ plan }) => plan.action !== 'hold' && plan.action !== 'excluded')
    .map(({ spec }) =>
      read(spec, 'checkExternalEtcd', site, holdingOf(record, site)).catch((error: unknown) => {
        if (!(error instanceof Failure)) throw error;
        errors.push(...error.problems);
        return [];
      }),
    );
  return { warnings: (await Promise.all(warnings)).flat(), errors };
}
