// Settings that are valid, and reach no host.
import type { Cluster } from '../cluster/spec.ts';
import type { Place } from './diagnostic.ts';
import type { Documents } from './documents.ts';

export function warnOfUnused(
  { cluster, configuration, kubeProxy }: Documents,
  { settings, hosts, pools }: Cluster,
): void {
  if (!cluster) return;
  const { dns, proxy } = settings.kubeadm;
  const unprepared = !hosts.some(({ prepare }) => prepare);
  const supply = [['registries'], ['artifacts', 'containerd'], ['artifacts', 'runc'], ['artifacts', 'cniPlugins']];
  const cases: [unused: boolean, places: Place[], why: string][] = [
    ...pools.map(({ name }): [boolean, Place[], string] => [
      !hosts.some(({ pool }) => pool === name),
      [cluster.place.at('pools', name)],
      'no host is in this pool',
    ]),
    [unprepared, supply.map((path) => cluster.place.at(...path)), 'no host is prepared'],
    [
      dns.disabled,
      ['imageRepository', 'imageTag'].map((field) => configuration.place.at('dns', field)),
      'CoreDNS is disabled',
    ],
    [proxy.disabled, kubeProxy ? [kubeProxy.place] : [], 'kube-proxy is disabled'],
    [settings.network !== 'builtin', [cluster.place.at('networkPolicies')], 'it is for the builtin network only'],
  ];
  for (const [unused, places, why] of cases) {
    for (const place of unused ? places : [])
      if (place.value !== undefined) place.warn(`This reaches no host: ${why}.`, 'Remove it, unless it is for later.');
  }
}
