// The kubelet's configuration, flags and unit.
import { posix } from 'node:path';
import { z } from 'zod';
import type { JsonObject } from '../cluster/json.ts';
import { hostPort } from '../cluster/net.ts';
import { KUBELET_BINARY, KUBELET_DIR, KUBERNETES, MANIFESTS } from '../cluster/paths.ts';
import { refusal } from '../cluster/problem.ts';
import type { Node, Settings } from '../cluster/spec.ts';
import { atLeast, imagesOf } from '../cluster/versions.ts';
import { reachable } from './component.ts';
import { dnsAddress } from './coredns.ts';
import { withDefaults } from './defaults.ts';
import { commandLine, type Flags, flagValue } from './flags.ts';
import { keepsCriSocketOnHost } from './node.ts';
import type { File } from './output.ts';
import { patched } from './patches.ts';
import { argumentsVariable, environmentLines, KUBELET_DROP_IN, KUBELET_UNIT_FILE } from './systemd.ts';
import { yamlText } from './yaml.ts';

const CONFIG = `${KUBELET_DIR}/config.yaml`;
const FLAGS = `${KUBELET_DIR}/kubeadm-flags.env`;
const INSTANCE_CONFIG = `${KUBELET_DIR}/instance-config.yaml`;
export const KUBELET_SETTINGS = { config: CONFIG, flags: FLAGS, instance: INSTANCE_CONFIG };

const UNIT_TEXT = `[Unit]
Description=Kubernetes node agent
Wants=network-online.target
After=network-online.target containerd.service crio.service
StartLimitIntervalSec=0

[Service]
ExecStart=${KUBELET_BINARY}
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
`;

// The variables are the ones that kubeadm's packages use, so /etc/default/kubelet works as people expect.
const DROP_IN_TEXT = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=${KUBERNETES}/bootstrap-kubelet.conf --kubeconfig=${KUBERNETES}/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=${CONFIG}"
EnvironmentFile=-${FLAGS}
EnvironmentFile=-/etc/default/kubelet
EnvironmentFile=-/etc/sysconfig/kubelet
ExecStart=
ExecStart=${KUBELET_BINARY} $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`;

const HEALTH = { healthzBindAddress: '127.0.0.1', healthzPort: 10248 };
const healthShape = z.object({
  healthzBindAddress: z.string().default(HEALTH.healthzBindAddress),
  healthzPort: z.number().default(HEALTH.healthzPort),
});

/** What all kubelets share. It holds nothing of any one host. */
export function kubeletConfiguration(settings: Settings): JsonObject {
  const { certificatesDir, networking } = settings.kubeadm;
  return {
    ...withDefaults(settings.kubelet, {
      ...HEALTH,
      authentication: {
        anonymous: { enabled: false },
        webhook: { enabled: true },
        x509: { clientCAFile: posix.join(certificatesDir, 'ca.crt') },
      },
      authorization: { mode: 'Webhook' },
      cgroupDriver: 'systemd',
      clusterDNS: [dnsAddress(settings)],
      clusterDomain: networking.dnsDomain,
      staticPodPath: MANIFESTS,
    }),
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    rotateCertificates: true,
  };
}

export function hostConfiguration(settings: Settings, node: Node): JsonObject {
  const shared = kubeletConfiguration(settings);
  // There /etc/resolv.conf names a resolver on loopback, which in a pod would be the pod itself.
  if (node.systemdResolved) shared.resolvConf ??= '/run/systemd/resolve/resolv.conf';
  const own = patched(shared, 'kubeletconfiguration', node.patches, healthShape);
  return keepsCriSocketOnHost(settings) ? { ...own, containerRuntimeEndpoint: node.criSocket } : own;
}

export function defaultFlags(settings: Settings, node: Node): Flags {
  return {
    'container-runtime-endpoint': keepsCriSocketOnHost(settings) ? undefined : node.criSocket,
    'hostname-override': node.name,
    'node-ip': [node.address, node.secondAddress ?? []].flat().join(),
    'pod-infra-container-image': atLeast(settings.version, '1.35') ? undefined : imagesOf(settings).pause,
  };
}

/** Everything but the binary and the credentials. */
export function kubeletFiles(settings: Settings, node: Node): File[] {
  const contents = {
    [CONFIG]: yamlText(hostConfiguration(settings, node)),
    [FLAGS]: argumentsVariable(
      'KUBELET_KUBEADM_ARGS',
      commandLine(settings.version, defaultFlags(settings, node), node.kubeletArgs),
    ),
    ...(keepsCriSocketOnHost(settings) && {
      [INSTANCE_CONFIG]: `containerRuntimeEndpoint: ${JSON.stringify(node.criSocket)}\n`,
    }),
    [KUBELET_UNIT_FILE]: UNIT_TEXT,
    [KUBELET_DROP_IN]: DROP_IN_TEXT + environmentLines(settings.proxy?.variables),
  };
  return Object.entries(contents).map(([path, content]) => ({ path, content, mode: 0o644 }));
}

/** Seen from the host. Flags win over the configuration, as they do in the kubelet. */
export function kubeletHealthUrl(settings: Settings, node: Node): string {
  const { healthzBindAddress, healthzPort } = healthShape.parse(hostConfiguration(settings, node));
  const address = flagValue(node.kubeletArgs, 'healthz-bind-address') ?? healthzBindAddress;
  const port = Number(flagValue(node.kubeletArgs, 'healthz-port') ?? healthzPort);
  if (!(port > 0)) {
    throw refusal(
      'KubeletHealth',
      `The kubelet of ${node.name} has its health endpoint turned off, so a restart cannot be checked.`,
      `Remove healthzPort and --healthz-port, or set a port such as ${HEALTH.healthzPort}.`,
      node.address,
    );
  }
  return `http://${hostPort(reachable(address), port)}/healthz`;
}
