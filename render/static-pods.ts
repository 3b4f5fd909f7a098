// The manifests of etcd and the control plane.
import { z } from 'zod';
import type { JsonObject } from '../cluster/json.ts';
import { filesUsedBy } from '../cluster/managed-files.ts';
import { hostPort } from '../cluster/net.ts';
import { MANIFESTS } from '../cluster/paths.ts';
import { refusal } from '../cluster/problem.ts';
import type { Component, Node, Settings } from '../cluster/spec.ts';
import { atLeast, imagesOf, minorOf } from '../cluster/versions.ts';
import { type ComponentPod, reachable } from './component.ts';
import {
  apiServer,
  apiServerFileFlags,
  controllerManager,
  controllerManagerFileFlags,
  scheduler,
  schedulerFileFlags,
} from './control-plane.ts';
import { etcd, etcdFileFlags, type EtcdStart } from './etcd.ts';
import { fileMounts } from './file-mounts.ts';
import { byName, commandLine } from './flags.ts';
import { SYSTEM_NAMESPACE } from './output.ts';
import { patched } from './patches.ts';
import { hostPathsOf } from './pod-flags.ts';
import { podSpec } from './pod-spec.ts';

export { peerUrl } from './etcd.ts';
export { yamlText as manifestText } from './yaml.ts';

export const MANIFEST_MODE = 0o600;

const PARTS = {
  etcd: { describe: etcd, fileFlags: etcdFileFlags },
  'kube-apiserver': { describe: apiServer, fileFlags: apiServerFileFlags },
  'kube-controller-manager': { describe: controllerManager, fileFlags: controllerManagerFileFlags },
  'kube-scheduler': { describe: scheduler, fileFlags: schedulerFileFlags },
};

const PROBE_PORT = 'probe-port';
const PROBE_PERIOD = 10;

const podShape = z.object({ metadata: z.object({ name: z.string() }), spec: podSpec });

export function manifestPath(component: Component): string {
  return `${MANIFESTS}/${component}.yaml`;
}

/** Those of the cluster's certificates, keys and kubeconfigs that the component's default flags name. */
export function filesReadBy(component: Component, settings: Settings): string[] {
  return [...new Set(Object.values(PARTS[component].fileFlags(settings)))].sort();
}

/** With the host's patches applied. Without `start`, etcd is a cluster of this node alone, as after `kubeadm init`. */
export function staticPod(component: Component, cluster: Settings, node: Node, start?: EtcdStart): JsonObject {
  const trial = component === 'etcd' ? undefined : cluster.trial;
  const settings = trial === undefined ? cluster : { ...cluster, version: trial };
  const emulation = trial === undefined ? [] : [`--emulated-version=1.${minorOf(cluster.version)}`];
  const part = PARTS[component].describe(settings, node, start);
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name: component,
      namespace: SYSTEM_NAMESPACE,
      labels: { component, tier: 'control-plane' },
      ...(part.annotations && { annotations: part.annotations }),
      // This and the empty status mean nothing, but with them a diff against kubeadm's own file is empty.
      ...(!atLeast(settings.version, '1.34') && { creationTimestamp: null }),
    },
    spec: {
      containers: [containerOf(component, settings, part, emulation)],
      hostNetwork: true,
      priority: 2000001000,
      priorityClassName: 'system-node-critical',
      securityContext: { seccompProfile: { type: 'RuntimeDefault' } },
      volumes: part.mounts
        .toSorted(byName)
        .map(({ name, hostPath, pathType = '' }) => ({ name, hostPath: { path: hostPath, type: pathType } })),
    },
    status: {},
  };
  const own = patched(pod, component, node.patches, podShape);
  // After the patches, which may mount them already, and which count volumes by their position.
  const mounts = fileMounts(filesUsedBy(component, settings, node), hostPathsOf(own));
  if (mounts.length === 0) return own;
  const volumes = mounts.map(({ name, hostPath, pathType }) => ({
    name,
    hostPath: { path: hostPath, type: pathType },
  }));
  const volumeMounts = mounts.map(({ name, mountPath, readOnly }) => ({ name, mountPath, readOnly }));
  const patch = { spec: { containers: [{ name: component, volumeMounts }], volumes } };
  return patched(own, component, [{ target: component, type: 'strategic', patch }], podShape);
}

function containerOf(component: Component, settings: Settings, part: ComponentPod, lastFlags: string[]): JsonObject {
  const proxy = Object.entries((component !== 'etcd' && settings.proxy?.variables) || {});
  const env = environmentOf([...proxy.map(([name, value]) => ({ name, value })), ...part.extraEnvs]);
  return {
    name: component,
    image: imagesOf(settings)[component],
    imagePullPolicy: 'IfNotPresent',
    command: [component, ...commandLine(settings.version, part.flags, part.extraArgs), ...lastFlags],
    ...(env.length > 0 && { env }),
    resources: { requests: part.requests },
    volumeMounts: part.mounts.map(({ name, mountPath, readOnly }) => ({
      name,
      mountPath,
      ...(readOnly && { readOnly }),
    })),
    ...probesOf(settings, part),
  };
}

/** Sorted by name; of two with one name, the later. */
function environmentOf(variables: JsonObject[]): JsonObject[] {
  const named = variables.map((variable) => ({ ...variable, name: z.string().parse(variable.name) }));
  return [...new Map(named.map((variable) => [variable.name, variable])).values()].sort(byName);
}

function probesOf(settings: Settings, { probe: { host, port, scheme }, paths }: ComponentPod): JsonObject {
  const named = atLeast(settings.version, '1.34');
  const probe = (path: string, timing: JsonObject) => ({
    // Without a host, the kubelet probes the node's address.
    httpGet: { ...(host && { host }), path, port: named ? PROBE_PORT : port, scheme },
    timeoutSeconds: 15,
    ...timing,
  });
  const slow = { initialDelaySeconds: 10, periodSeconds: PROBE_PERIOD };
  const startupTries = Math.ceil(settings.timeouts.controlPlaneComponentHealthCheck / PROBE_PERIOD);
  return {
    ...(named && { ports: [{ name: PROBE_PORT, containerPort: port, protocol: 'TCP' }] }),
    livenessProbe: probe(paths.liveness, { ...slow, failureThreshold: 8 }),
    ...(paths.readiness && { readinessProbe: probe(paths.readiness, { periodSeconds: 1, failureThreshold: 3 }) }),
    startupProbe: probe(paths.startup, { ...slow, failureThreshold: startupTries }),
  };
}

/** Where, seen from its host, the component says whether it is healthy. */
export function healthUrl(pod: JsonObject): string {
  const { metadata, spec } = podShape.parse(pod);
  // A patch puts a sidecar first, so the position says nothing.
  const container = spec.containers.find(({ name }) => name === metadata.name);
  const get =
    container?.readinessProbe?.httpGet ?? container?.livenessProbe?.httpGet ?? container?.startupProbe?.httpGet;
  const port =
    typeof get?.port === 'string' ? container?.ports?.find(({ name }) => name === get.port)?.containerPort : get?.port;
  if (!get || port === undefined) {
    throw refusal(
      'Patch',
      `The patches leave the ${metadata.name} container no HTTP probe with a known port, so its health cannot be checked.`,
      'Keep one of its readiness, liveness and startup probes, and the port that the probe names.',
    );
  }
  const host = reachable(get.host || '0.0.0.0');
  return `${get.scheme.toLowerCase()}://${hostPort(host, port)}${get.path.replace(/^\/?/, '/')}`;
}
