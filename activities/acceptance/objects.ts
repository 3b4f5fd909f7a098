// The objects of `slipway check`. They pass the restricted level of Pod Security.
import type { ApiObject } from '../../access/host.ts';

export const CHECK_LABEL = 'slipway.io/check';
export const CHECK_PORT = 8080;
export const CHECK_SERVICE = 'check';
/** The pods of a check that was killed end by themselves after this long. */
export const CHECK_SECONDS = 600;

const labels = { [CHECK_LABEL]: 'true' };

/** It logs its node's name, and serves it. As process 1, a shell ignores SIGTERM unless it traps it. */
const SERVE = `trap 'exit 0' TERM; echo "$NODE" | tee /tmp/index.html; httpd -f -p ${CHECK_PORT} -h /tmp & wait $!`;

/** In the order in which they are made. Without the account, a pod would be refused until a controller had made it. */
export function checkObjects(namespace: string): ApiObject[] {
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace, labels } },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace } },
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: CHECK_SERVICE, namespace },
      spec: { selector: labels, ipFamilyPolicy: 'PreferDualStack', ports: [{ port: CHECK_PORT }] },
    },
  ];
}

export function checkPod(namespace: string, nodeName: string, image: string): ApiObject {
  const container = {
    name: 'check',
    image,
    imagePullPolicy: 'IfNotPresent',
    command: ['sh', '-c', SERVE],
    env: [{ name: 'NODE', value: nodeName }],
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
  };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: nodeName, namespace, labels },
    spec: {
      nodeName,
      containers: [container],
      restartPolicy: 'Never',
      activeDeadlineSeconds: CHECK_SECONDS,
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      tolerations: [{ operator: 'Exists' }],
      securityContext: { runAsNonRoot: true, runAsUser: 65534, seccompProfile: { type: 'RuntimeDefault' } },
    },
  };
}
