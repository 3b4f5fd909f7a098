// What all hosts share, gathered from every document.
import { parseDuration } from '../cluster/duration.ts';
import { isWithin } from '../cluster/paths.ts';
import type { ClusterConfiguration, Settings, Timeouts } from '../cluster/spec.ts';
import { defaultPatchOf, OLDEST_MINOR } from '../cluster/versions.ts';
import { checkEtcdArguments } from './arguments.ts';
import type { FileContext } from './context.ts';
import { type Place, quoted } from './diagnostic.ts';
import { ownDirectory } from './directories.ts';
import type { Documents } from './documents.ts';
import { readEncryption } from './encryption.ts';
import { readExternalEtcd } from './external-etcd.ts';
import { FEATURE_GATES, SKIPPABLE_PHASES } from './fields.ts';
import { checkUpgradePath, readVersion } from './kubernetes-version.ts';
import { readFiles } from './managed-files.ts';
import { checkSubnets } from './subnets.ts';
import { oneOf } from './suggest.ts';
import { readSupply } from './supply.ts';
import { readVirtualIp } from './virtual-ip.ts';

export function readSettings(documents: Documents, context: FileContext, allowNewer: boolean): Settings {
  const { cluster, configuration, hasCluster } = documents;
  const version = readVersion(configuration.value.kubernetesVersion, configuration.place.at('kubernetesVersion'), {
    exact: hasCluster,
    allowNewer: allowNewer || cluster?.value.allowNewerKubernetes === true,
  });
  if (cluster) checkUpgradePath(cluster.value.upgradePath, version, cluster.place.at('upgradePath'));
  const skipped = readSkipPhases(documents);
  const kubeadm = readConfiguration(documents, skipped);
  checkEtcdArguments(kubeadm.etcd.local, version, configuration.place.at('etcd', 'local'));
  checkSubnets(kubeadm, configuration.place);
  const settings: Settings = {
    // With no version the file is refused; the stand-in only lets the remaining checks run.
    version: version ?? defaultPatchOf(OLDEST_MINOR),
    network: cluster?.value.network ?? 'none',
    ...(cluster?.value.networkPolicies === 'ignore' && { networkPolicies: 'ignore' }),
    ...readSupply(documents, kubeadm, context),
    ...readVirtualIp(documents, kubeadm),
    ...readEncryption(documents),
    kubeadm,
    kubelet: documents.kubelet?.value ?? {},
    kubeProxy: documents.kubeProxy?.value ?? {},
    skipPhases: skipped.filter((phase) => !phase.startsWith('addon')),
    timeouts: readTimeouts(documents),
  };
  return {
    ...settings,
    ...(cluster && readFiles(cluster.value.files ?? [], settings, cluster.place.at('files'), context)),
  };
}

function nodeDocuments({ init, controlPlaneJoin, workerJoin }: Documents) {
  return [init, controlPlaneJoin, workerJoin].filter((document) => document !== undefined);
}

function readSkipPhases(documents: Documents): string[] {
  const phases = nodeDocuments(documents).flatMap(({ value, place }) =>
    (value.skipPhases ?? []).map((given, index) => {
      const phase = given
        .toLowerCase()
        .replace(/^control-plane-join\/(?=mark)/, '')
        .replace(/^addon\/all$/, 'addon');
      if (!SKIPPABLE_PHASES.includes(phase)) {
        place
          .at('skipPhases', index)
          .error(`${quoted(given)} is not a phase that can be skipped.`, oneOf(phase, SKIPPABLE_PHASES));
      }
      return phase;
    }),
  );
  return [...new Set(phases)];
}

function readTimeouts(documents: Documents): Timeouts {
  const longest = (name: keyof Timeouts, fallback: number, ...more: (number | undefined)[]) => {
    const all = [...nodeDocuments(documents).map(({ value }) => value.timeouts?.[name]), ...more];
    const given = all.filter((seconds) => seconds !== undefined);
    return given.length > 0 ? Math.max(...given) : fallback;
  };
  const { timeoutForControlPlane } = documents.configuration.value.apiServer;
  return {
    controlPlaneComponentHealthCheck: longest('controlPlaneComponentHealthCheck', 240, timeoutForControlPlane),
    kubeletHealthCheck: longest('kubeletHealthCheck', 240),
    kubernetesAPICall: longest('kubernetesAPICall', 60),
    etcdAPICall: longest('etcdAPICall', 120),
    tlsBootstrap: longest('tlsBootstrap', 300),
  };
}

function readConfiguration({ configuration: { value, place } }: Documents, skipped: string[]): ClusterConfiguration {
  const {
    kubernetesVersion,
    apiServer: { timeoutForControlPlane, ...apiServer },
    ...given
  } = value;
  const { PublicKeysECDSA: ecdsa, ...featureGates } = given.featureGates;
  checkFeatureGates(featureGates, place.at('featureGates'));
  const algorithmGiven = place.at('encryptionAlgorithm').value !== undefined;
  if (ecdsa !== undefined && algorithmGiven && given.encryptionAlgorithm !== (ecdsa ? 'ECDSA-P256' : 'RSA-2048')) {
    place.at('featureGates', 'PublicKeysECDSA').error('This gate contradicts encryptionAlgorithm.', 'Remove the gate.');
  }
  if ((parseDuration(given.certificateValidityPeriod) ?? 0) > (parseDuration(given.caCertificateValidityPeriod) ?? 0)) {
    place
      .at('certificateValidityPeriod')
      .warn('Certificates would outlast their CA.', 'Raise caCertificateValidityPeriod.');
  }

  const certificatesDir = ownDirectory(given.certificatesDir, '/etc/kubernetes/pki', place.at('certificatesDir'));
  const dataDirPlace = place.at('etcd', 'local', 'dataDir');
  const dataDir = ownDirectory(given.etcd.local.dataDir, '/var/lib/etcd', dataDirPlace);
  if (isWithin(dataDir, certificatesDir) || isWithin(certificatesDir, dataDir)) {
    dataDirPlace.error("Of etcd's data folder and certificatesDir, one lies in the other.", 'Keep them apart.');
  }

  const skips = (addon: string) => skipped.includes('addon') || skipped.includes(`addon/${addon}`);
  return {
    ...given,
    apiServer,
    featureGates,
    certificatesDir,
    encryptionAlgorithm: ecdsa === true ? 'ECDSA-P256' : given.encryptionAlgorithm,
    etcd: {
      local: { ...given.etcd.local, dataDir },
      ...readExternalEtcd(given.etcd.external, certificatesDir, place.at('etcd')),
    },
    dns: { ...given.dns, disabled: given.dns.disabled || skips('coredns') },
    proxy: { disabled: given.proxy.disabled || skips('kube-proxy') },
  };
}

function checkFeatureGates(gates: Record<string, boolean>, place: Place): void {
  for (const [name, enabled] of Object.entries(gates)) {
    const rule = Object.hasOwn(FEATURE_GATES, name) ? FEATURE_GATES[name] : undefined;
    if (!rule) {
      const fix = `${oneOf(name, Object.keys(FEATURE_GATES))} A gate of Kubernetes itself goes in a component's extraArgs, as feature-gates.`;
      place.at(name).error(`${quoted(name)} is not one of kubeadm's feature gates.`, fix);
    } else if (rule.treatment !== 'honoured' && enabled !== rule.unless) {
      place.at(name)[rule.treatment === 'warned' ? 'warn' : 'error'](rule.note, 'Remove the gate.');
    }
  }
}
