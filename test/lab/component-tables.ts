// Writes config/components/accepted.json from the real programs: npm run component-tables
import { writeFile } from 'node:fs/promises';
import { minorOf } from '../../cluster/versions.ts';
import { ask, helpOf, probeType, PROGRAMS } from './component-help.ts';
import { kubernetesVersions } from './tools.ts';

const words = (text: string) => text.trim().split(/\s+/);

/** No help lists a deprecated flag, or a gate that was stable by the oldest release. These are asked for by name. */
const UNLISTED = {
  'kube-apiserver': words(`apiserver-count cloud-config cloud-provider cloud-provider-gce-l7lb-src-cidrs
    cloud-provider-gce-lb-src-cidrs default-watch-cache-size enable-logs-handler kubelet-port kubelet-read-only-port`),
  'kube-controller-manager': words(`cloud-provider-gce-lb-src-cidrs deleting-pods-burst deleting-pods-qps
    horizontal-pod-autoscaler-downscale-delay horizontal-pod-autoscaler-upscale-delay node-sync-period
    register-retry-count volume-host-allow-local-loopback volume-host-cidr-denylist`),
  'kube-scheduler': words('lock-object-name lock-object-namespace pod-max-in-unschedulable-pods-duration'),
  kubelet: words('cloud-config keep-terminated-pod-volumes register-schedulable runonce'),
  etcd: words('experimental-initial-corrupt-check experimental-watch-progress-notify-interval unsafe-no-fsync'),
};
const STABLE_GATES =
  words(`AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint APIListChunking APIPriorityAndFairness
  AppArmor AppArmorFields CloudDualStackNodeIPs ContainerCheckpoint ContainerResourceMetric CPUManager
  CustomResourceValidationExpressions DevicePluginCDIDevices DisableCloudProviders DisableKubeletCloudCredentialProviders
  EfficientWatchResumption ElasticIndexedJob HPAContainerMetrics JobPodFailurePolicy KMSv1 KMSv2 KMSv2KDF
  KubeProxyDrainingTerminatingNodes LegacyServiceAccountTokenCleanUp LogarithmicScaleDown MinDomainsInPodTopologySpread
  NewVolumeManagerReconstruction NodeOutOfServiceVolumeDetach PersistentVolumeLastPhaseTransitionTime
  PodDisruptionConditions PodHostIPs PodSchedulingReadiness RemainingItemCount ServerSideApply
  ServerSideFieldValidation ServiceNodePortStaticSubrange StableLoadBalancerNodeSet StatefulSetStartOrdinal
  ValidatingAdmissionPolicy VolumeCapacityPriority WatchBookmark ZeroLimitedNominalConcurrencyShares
  AllowDNSOnlyNodeCSR AllowInsecureKubeletCertificateSigningRequests AllowServiceLBStatusOnNonLB
  AllowOverwriteTerminationGracePeriodSeconds DisableNodeKubeProxyVersion ExecProbeTimeout GitRepoVolumeDriver
  LegacySidecarContainers StreamingCollectionEncodingToJSON AggregatedDiscoveryRemoveBetaType
  KubeletPodResourcesListUseActivePods KubeletRegistrationGetOnExistsOnly ProbeHostPodSecurityStandards`);

/** By `TYPE MINOR...`, the names. */
function grouped(byMinor: [number, Map<string, string>][]) {
  const groups: Record<string, string[]> = {};
  for (const name of new Set(byMinor.flatMap(([, each]) => [...each.keys()]).sort())) {
    for (const type of new Set(byMinor.flatMap(([, each]) => each.get(name) ?? []))) {
      const minors = byMinor.filter(([, each]) => each.get(name) === type).map(([minor]) => minor);
      (groups[[type, ...minors].join(' ')] ??= []).push(name);
    }
  }
  return Object.fromEntries(
    Object.entries(groups)
      .map(([key, names]) => [key, names.join(' ')])
      .sort(),
  );
}

const tables = {};
const helps = new Map();
for (const program of PROGRAMS) {
  const all = await Promise.all(kubernetesVersions.map((version) => helpOf(program, version)));
  const names = new Set([...all.flatMap(({ flags }) => [...flags.keys()]), ...UNLISTED[program]]);
  await Promise.all(
    all.map(async ({ flags }, index) => {
      for (const name of [...names].filter((each) => !flags.has(each))) {
        const type = await probeType(program, kubernetesVersions[index], name);
        if (type) flags.set(name, type);
      }
    }),
  );
  helps.set(program, all);
  tables[program] = grouped(all.map(({ flags }, index) => [minorOf(kubernetesVersions[index]), flags]));
}

const etcd = new Map();
const listed = [...(await ask('etcd', '', '--help')).text.matchAll(/^ {2}--([\w-]+)/gm)].map(([, name]) => name);
for (const name of new Set([...listed, ...UNLISTED.etcd])) {
  const type = await probeType('etcd', '', name);
  if (type) etcd.set(name, type);
}
tables.etcd = grouped([[5, etcd]]);

const gates = new Set([...[...helps.values()].flat().flatMap((help) => help.gates), ...STABLE_GATES]);
const gatesOf = async (version: string, index: number): Promise<[number, Map<string, string>]> => {
  const free = new Set([...helps.values()].flatMap((all) => all[index].gates));
  const found = new Map([...free].map((name) => [name, 'either']));
  const answer = async (setting: string) =>
    (await ask('kube-scheduler', version, `--feature-gates=${setting}`, '--version')).text;
  for (const name of [...gates].filter((each) => !free.has(each))) {
    const off = await answer(`${name}=false`);
    if (off.includes('unrecognized feature gate')) continue;
    found.set(
      name,
      off.includes('locked') ? 'true' : (await answer(`${name}=true`)).includes('locked') ? 'false' : 'either',
    );
  }
  return [minorOf(version), found];
};
tables.gates = grouped(await Promise.all(kubernetesVersions.map(gatesOf)));
tables.plugins = grouped(
  helps
    .get('kube-apiserver')
    .map(({ plugins }, index) => [
      minorOf(kubernetesVersions[index]),
      new Map(plugins.map((name) => [name, 'plugin'])),
    ]),
);
await writeFile(
  new URL('../../config/components/accepted.json', import.meta.url),
  `${JSON.stringify(tables, null, 2)}\n`,
);
