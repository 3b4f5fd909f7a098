// The ConfigMaps from which kubeadm learns about a cluster when it joins a node or upgrades one.
import { ENCRYPTION_FLAG, encryptionPath } from '../cluster/encryption.ts';
import { isObject, type Json, type JsonObject } from '../cluster/json.ts';
import { filesUsedBy } from '../cluster/managed-files.ts';
import { hostPort } from '../cluster/net.ts';
import type { Argument, Component, ComponentSettings, Settings } from '../cluster/spec.ts';
import { fileMounts } from './file-mounts.ts';
import { kubeletConfiguration } from './kubelet.ts';
import { type ApiObject, configMap, type Endpoint } from './output.ts';
import { BOOTSTRAPPERS, NODES, readableBy } from './rbac.ts';
import { yamlText } from './yaml.ts';

/** Without the fields that kubeadm would leave out. It goes one level deep only: a flag's value may be empty. */
function setFields(object: JsonObject): JsonObject {
  const isSet = (value: Json | undefined) => (Array.isArray(value) ? value.length > 0 : isObject(value) || !!value);
  return Object.fromEntries(Object.entries(object).filter(([, value]) => isSet(value)));
}

const argumentsOf = (args: Argument[]) => args.map(({ name, value }) => ({ name, value }));

/** With the managed files that all control-plane hosts have, so that kubeadm too would mount them. */
function componentOf(
  { extraArgs, extraEnvs, extraVolumes }: ComponentSettings,
  component: Component,
  settings: Settings,
): JsonObject {
  const files = filesUsedBy(component, settings, { address: '', role: 'control-plane' });
  const certificates = component === 'kube-scheduler' ? [] : [settings.kubeadm.certificatesDir];
  const mounts = fileMounts(files, [...extraVolumes.map(({ hostPath }) => hostPath), ...certificates]);
  return { extraArgs: argumentsOf(extraArgs), extraEnvs, extraVolumes: [...extraVolumes, ...mounts].map(setFields) };
}

function clusterConfiguration(settings: Settings, endpoint?: Endpoint): JsonObject {
  const { kubeadm, version } = settings;
  const { apiServer, controllerManager, scheduler, etcd, dns, proxy, featureGates, ...plain } = kubeadm;
  // Without it, `kubeadm upgrade` would write an API server that cannot read Secrets.
  const encryption = settings.encryptSecrets ? [{ name: ENCRYPTION_FLAG, value: encryptionPath(settings) }] : [];
  const extraArgs = [...apiServer.extraArgs, ...encryption];
  return setFields({
    ...plain,
    apiVersion: 'kubeadm.k8s.io/v1beta4',
    kind: 'ClusterConfiguration',
    ...(plain.controlPlaneEndpoint && endpoint && { controlPlaneEndpoint: hostPort(endpoint.host, endpoint.port) }),
    kubernetesVersion: `v${version}`,
    ...(Object.keys(featureGates).length > 0 && { featureGates }),
    apiServer: setFields({
      ...componentOf({ ...apiServer, extraArgs }, 'kube-apiserver', settings),
      certSANs: apiServer.certSANs,
    }),
    controllerManager: setFields(componentOf(controllerManager, 'kube-controller-manager', settings)),
    scheduler: setFields(componentOf(scheduler, 'kube-scheduler', settings)),
    etcd: etcd.external
      ? { external: { caFile: '', certFile: '', keyFile: '', ...etcd.external } }
      : { local: setFields({ ...etcd.local, extraArgs: argumentsOf(etcd.local.extraArgs) }) },
    dns: setFields({ ...dns }),
    proxy: setFields(proxy),
  });
}

/** Given the endpoint, a controlPlaneEndpoint that has no port is stored with one, as kubeadm stores it. */
export function configObjects(settings: Settings, endpoint?: Endpoint): ApiObject[] {
  const cluster = configMap('kubeadm-config', {
    ClusterConfiguration: yamlText(clusterConfiguration(settings, endpoint)),
  });
  const kubelet = configMap('kubelet-config', { kubelet: yamlText(kubeletConfiguration(settings)) });
  return [
    ...readableBy(cluster, 'kubeadm:nodes-kubeadm-config', [BOOTSTRAPPERS, NODES]),
    ...readableBy(kubelet, 'kubeadm:kubelet-config', [NODES, BOOTSTRAPPERS]),
  ];
}
