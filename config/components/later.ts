// What changed in the releases whose programs were not asked, as read in upstream's source and notes.
import type { Table } from './accepted.ts';

/** Names, by the first minor that they hold for. */
type Rows = Record<number, string>;

/** The flags that the cluster file itself refuses are left out. */
const REMOVED: Partial<Record<Table, Rows>> = {
  etcd: {
    6: `enable-v2 experimental-enable-v2v3 proxy proxy-dial-timeout proxy-failure-wait proxy-read-timeout
      proxy-refresh-interval proxy-write-timeout`,
  },
  'kube-controller-manager': { 37: 'concurrent-service-syncs' },
  kubelet: {
    37: `application-metrics-count-limit boot-id-file container-hints containerd containerd-namespace enable-load-reader
      event-storage-age-limit event-storage-event-limit global-housekeeping-interval log-cadvisor-usage machine-id-file
      storage-driver-buffer-duration storage-driver-db storage-driver-host storage-driver-password
      storage-driver-secure storage-driver-table storage-driver-user`,
  },
  plugins: { 37: 'PodGroupWorkloadExists' },
  gates: {
    35: `AllowServiceLBStatusOnNonLB ComponentSLIs CronJobsScheduledAnnotation LoadBalancerIPMode PodIndexLabel
      ProbeHostPodSecurityStandards SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP
      StrictCostEnforcementForWebhooks UserNamespacesPodSecurityStandards`,
    36: `CSIMigrationPortworx HonorPVReclaimPolicy InPlacePodVerticalScalingAllocatedStatus
      InTreePluginPortworxUnregister MemoryManager ServiceTrafficDistribution StructuredAuthorizationConfiguration
      TopologyAwareHints WatchFromStorageWithoutResourceVersion`,
    37: `APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource AuthorizeNodeWithSelectors
      AuthorizeWithSelectors BtreeWatchCache ConsistentListFromCache GangScheduling JobBackoffLimitPerIndex
      JobPodReplacementPolicy JobSuccessPolicy LogarithmicScaleDown OrderedNamespaceDeletion PodLifecycleSleepAction
      PodLifecycleSleepActionAllowZero PreventStaticPodAPIReferences RelaxedDNSSearchValidation
      ResilientWatchCacheInitialization RetryGenerateName SchedulerQueueingHints SidecarContainers
      StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf StructuredAuthenticationConfiguration
      WorkloadAwarePreemption`,
  },
};

/** Feature gates, by the value that they are locked to. */
const LOCKED: Record<string, Rows> = {
  true: {
    35: `AggregatedDiscoveryRemoveBetaType DisableAllocatorDualWrite DynamicResourceAllocation ExecProbeTimeout
      ImageMaximumGCAge InPlacePodVerticalScaling JobManagedBy PodObservedGenerationTracking
      PreferSameTrafficDistribution SupplementalGroupsPolicy SystemdWatchdog`,
    36: `CSIServiceAccountTokenSecrets DRAAdminAccess DeclarativeValidation DisableNodeKubeProxyVersion
      ExternalServiceAccountTokenSigner ImageVolume InOrderInformers KubeletFineGrainedAuthz KubeletPSI
      KubeletPodResourcesDynamicResources KubeletPodResourcesGet MutableCSINodeAllocatableCount NodeLogQuery
      ProcMountType SELinuxChangePolicy SELinuxMountReadWriteOncePod TopologyManagerPolicyOptions UserNamespacesSupport
      VolumeAttributesClass`,
    37: `DRAExtendedResource DRAPrioritizedList DRAResourceClaimDeviceStatus DisableCPUQuotaWithExclusiveCPUs
      HPAConfigurableTolerance HostnameOverride InPlacePodVerticalScalingInitContainers NodeDeclaredFeatures
      PLEGOnDemandRelist PodReadyToStartContainersCondition RelaxedServiceNameValidation
      WatchCacheInitializationPostStartHook`,
  },
  false: {
    35: 'AllowOverwriteTerminationGracePeriodSeconds',
    36: 'GitRepoVolumeDriver SeparateCacheWatchRPC',
    37: 'DeclarativeValidationTakeover',
  },
};

/** The flags of etcd that 3.6 made feature gates. The other experimental ones lost their prefix. */
export const ETCD_GATES: Record<string, string | undefined> = {
  'experimental-compact-hash-check-enabled': 'CompactHashCheck',
  'experimental-enable-lease-checkpoint': 'LeaseCheckpoint',
  'experimental-enable-lease-checkpoint-persist': 'LeaseCheckpointPersist',
  'experimental-initial-corrupt-check': 'InitialCorruptCheck',
  'experimental-stop-grpc-service-on-defrag': 'StopGRPCServiceOnDefrag',
  'experimental-txn-mode-write-with-shared-buffer': 'TxnModeWriteWithSharedBuffer',
};

function since(rows: Rows, minor: number, name: string): string | undefined {
  return Object.entries(rows).find(([from, names]) => Number(from) <= minor && names.split(/\s+/).includes(name))?.[0];
}

/** The release, such as `1.36`, if it is `minor` or an earlier one. */
export function removedIn(table: Table, minor: number, name: string): string | undefined {
  const from = since(REMOVED[table] ?? {}, minor, name);
  if (table !== 'etcd') return from && `1.${from}`;
  if (from) return `3.${from}`;
  return minor >= 7 && name.startsWith('experimental-') ? '3.7' : undefined;
}

/** `true` or `false`, for a gate that one of these releases has locked by `minor`. */
export function laterLock(minor: number, gate: string): string | undefined {
  return Object.entries(LOCKED).find(([, rows]) => since(rows, minor, gate))?.[0];
}
