// KubeletConfiguration and KubeProxyConfiguration, with the fields of Kubernetes 1.37. Both programs only log an
// unknown field and go on, so a typo that is not caught here is never caught.
import { z } from 'zod';
import * as is from './formats.ts';
import { duration, flag, integer, mapOf, section, text } from './formats.ts';

/** Fields of one type, by their names. */
function all(schema: z.ZodType<string | number | boolean | string[] | Record<string, string>>, names: string) {
  return Object.fromEntries(names.split(/\s+/).map((name) => [name, schema]));
}

const optionalPort = z.int().min(0).max(65535);
const percent = z.int().min(0).max(100);

const stream = section({ splitStream: flag, infoBufferSize: text });
const logging = section({
  format: z.enum(['text', 'json']),
  flushFrequency: z.union([integer, duration]),
  verbosity: is.count,
  vmodule: z.array(section({ filePattern: text, verbosity: is.count })),
  options: section({ text: stream, json: stream }),
});

export const kubeletDocument = section({
  ...all(
    flag,
    `enableServer rotateCertificates serverTLSBootstrap enableDebuggingHandlers enableContentionProfiling cgroupsPerQOS
    singleProcessOOMKill runOnce cpuCFSQuota serializeImagePulls mergeDefaultEvictionSettings protectKernelDefaults
    enableControllerAttachDetach makeIPTablesUtilChains failSwapOn kernelMemcgNotification enableSystemLogHandler
    enableSystemLogQuery enableProfilingHandler enableDebugFlagsHandler seccompDefault registerNode failCgroupV1
    localStorageCapacityIsolation`,
  ),
  ...all(
    text,
    `podLogsDir staticPodURL tlsCertFile tlsPrivateKeyFile clusterDomain kubeletCgroups systemCgroups cgroupRoot podCIDR
    resolvConf contentType containerLogMaxSize reservedSystemCPUs showHiddenMetricsForVersion systemReservedCgroup
    kubeReservedCgroup volumePluginDir providerID containerRuntimeEndpoint imageServiceEndpoint`,
  ),
  ...all(
    duration,
    `syncFrequency fileCheckFrequency httpCheckFrequency streamingConnectionIdleTimeout nodeStatusUpdateFrequency
    nodeStatusReportFrequency imageMinimumGCAge imageMaximumGCAge volumeStatsAggPeriod cpuManagerReconcilePeriod
    runtimeRequestTimeout cpuCFSQuotaPeriod evictionPressureTransitionPeriod containerLogMonitorInterval
    shutdownGracePeriod shutdownGracePeriodCriticalPods`,
  ),
  ...all(
    is.count,
    `registryPullQPS registryBurst eventRecordQPS eventBurst nodeLeaseDurationSeconds maxPods maxOpenFiles kubeAPIQPS
    kubeAPIBurst maxParallelImagePulls podsPerCore iptablesMasqueradeBit iptablesDropBit containerLogMaxFiles
    containerLogMaxWorkers`,
  ),
  ...all(integer, 'oomScoreAdj podPidsLimit nodeStatusMaxImages evictionMaxPodGracePeriod'),
  ...all(optionalPort, 'port readOnlyPort healthzPort'),
  ...all(percent, 'imageGCHighThresholdPercent imageGCLowThresholdPercent'),
  ...all(is.ip, 'address healthzBindAddress'),
  ...all(
    z.array(text),
    'tlsCipherSuites preloadedImagesVerificationAllowlist enforceNodeAllocatable allowedUnsafeSysctls',
  ),
  ...all(
    mapOf(text),
    `cpuManagerPolicyOptions topologyManagerPolicyOptions qosReserved evictionHard evictionSoft evictionSoftGracePeriod
    evictionMinimumReclaim systemReserved kubeReserved defaultPodSysctls`,
  ),
  staticPodPath: is.absolutePath,
  staticPodURLHeader: mapOf(z.array(text)),
  clusterDNS: z.array(is.ip),
  tlsCurvePreferences: z.array(integer),
  tlsMinVersion: z.enum(['VersionTLS10', 'VersionTLS11', 'VersionTLS12', 'VersionTLS13']),
  cgroupDriver: z.enum(['systemd', 'cgroupfs']),
  hairpinMode: z.enum(['promiscuous-bridge', 'hairpin-veth', 'none']),
  cpuManagerPolicy: z.enum(['none', 'static']),
  memoryManagerPolicy: z.enum(['None', 'Static']),
  memoryReservationPolicy: z.enum(['None', 'TieredReservation']),
  topologyManagerPolicy: z.enum(['none', 'best-effort', 'restricted', 'single-numa-node']),
  topologyManagerScope: z.enum(['container', 'pod']),
  configMapAndSecretChangeDetectionStrategy: z.enum(['Get', 'Cache', 'Watch']),
  imagePullCredentialsVerificationPolicy: z.enum([
    'NeverVerify',
    'NeverVerifyPreloadedImages',
    'NeverVerifyAllowlistedImages',
    'AlwaysVerify',
  ]),
  authentication: section({
    x509: section({ clientCAFile: text }),
    webhook: section({ enabled: flag, cacheTTL: duration }),
    anonymous: section({ enabled: flag }),
  }),
  authorization: section({
    mode: z.enum(['AlwaysAllow', 'Webhook']),
    webhook: section({ cacheAuthorizedTTL: duration, cacheUnauthorizedTTL: duration }),
  }),
  featureGates: mapOf(flag),
  memorySwap: section({ swapBehavior: z.enum(['NoSwap', 'LimitedSwap']) }),
  memoryThrottlingFactor: z.number().min(0).max(1),
  logging,
  shutdownGracePeriodByPodPriority: z.array(section({ priority: integer, shutdownGracePeriodSeconds: is.count })),
  crashLoopBackOff: section({ maxContainerRestartPeriod: duration }),
  reservedMemory: z.array(section({ numaNode: is.count, limits: mapOf(text) })),
  registerWithTaints: z.array(is.taint),
  tracing: section({ endpoint: text, samplingRatePerMillion: is.count }),
  userNamespaces: section({ idsPerPod: is.count }),
});

const sync = all(duration, 'syncPeriod minSyncPeriod');
const masquerade = { masqueradeBit: is.count, masqueradeAll: flag };

export const kubeProxyDocument = section({
  ...all(text, 'hostnameOverride healthzBindAddress metricsBindAddress showHiddenMetricsForVersion portRange'),
  ...all(flag, 'bindAddressHardFail enableProfiling windowsRunAsService'),
  mode: z.enum(['iptables', 'ipvs', 'nftables']),
  bindAddress: is.ip,
  clusterCIDR: is.subnets,
  nodePortAddresses: z.array(text),
  oomScoreAdj: integer,
  configSyncPeriod: duration,
  featureGates: mapOf(flag),
  logging,
  clientConnection: section({
    ...all(text, 'kubeconfig acceptContentTypes contentType'),
    qps: z.number(),
    burst: is.count,
  }),
  iptables: section({ ...sync, ...masquerade, localhostNodePorts: flag }),
  nftables: section({ ...sync, ...masquerade }),
  ipvs: section({
    ...sync,
    ...all(duration, 'tcpTimeout tcpFinTimeout udpTimeout'),
    scheduler: text,
    excludeCIDRs: z.array(is.cidr),
    strictARP: flag,
  }),
  winkernel: section({
    ...all(text, 'networkName sourceVip rootHnsEndpointName'),
    ...all(flag, 'enableDSR forwardHealthCheckVip'),
  }),
  detectLocalMode: z.enum(['ClusterCIDR', 'NodeCIDR', 'BridgeInterface', 'InterfaceNamePrefix']),
  detectLocal: section({ bridgeInterface: text, interfaceNamePrefix: text }),
  conntrack: section({
    ...all(duration, 'tcpEstablishedTimeout tcpCloseWaitTimeout udpTimeout udpStreamTimeout'),
    maxPerCore: is.count,
    min: is.count,
    tcpBeLiberal: flag,
  }),
});
