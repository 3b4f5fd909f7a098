// Fields that a patch has put into a document, and that its reader would drop without a word.
import { z } from 'zod';
import { isObject, type Json, type JsonObject, mapIn } from '../../cluster/json.ts';
import { kubeletDocument } from '../component-documents.ts';
import { inputOf } from '../conform.ts';
import { nearest } from '../suggest.ts';
import type { Objection } from './flags.ts';

const words = (text: string) => text.trim().split(/\s+/);

const POD = words(`activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy
  enableServiceLinks ephemeralContainers evictionResponders hostAliases hostIPC hostNetwork hostPID hostUsers hostname
  hostnameOverride imagePullSecrets initContainers nodeName nodeSelector os overhead preemptionPolicy priority
  priorityClassName readinessGates resourceClaims resources restartPolicy runtimeClassName schedulerName
  schedulingGates schedulingGroup securityContext serviceAccount serviceAccountName setHostnameAsFQDN
  shareProcessNamespace subdomain terminationGracePeriodSeconds tolerations topologySpreadConstraints volumes
  workloadRef`);
const CONTAINER =
  words(`args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports readinessProbe
  resizePolicy resources restartPolicy restartPolicyRules securityContext startupProbe stdin stdinOnce
  terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir`);
const PROBE = words(`exec failureThreshold grpc httpGet initialDelaySeconds periodSeconds successThreshold tcpSocket
  terminationGracePeriodSeconds timeoutSeconds`);

function strangers(value: Json | undefined, known: string[], path: string): Objection[] {
  return Object.keys(mapIn(value))
    .filter((field) => !known.includes(field))
    .map((field) => {
      const guess = nearest(field, known);
      return [
        `would ignore ${path}${field}, which a patch sets`,
        guess ? `Did you mean ${guess}?` : 'Check its spelling and indentation.',
      ];
    });
}

export function podFieldObjections(pod: JsonObject): Objection[] {
  const containers =
    isObject(pod.spec) && Array.isArray(pod.spec.containers) ? pod.spec.containers.filter(isObject) : [];
  return [
    ...strangers(pod, ['apiVersion', 'kind', 'metadata', 'spec', 'status'], ''),
    ...strangers(pod.spec, POD, 'spec.'),
    ...containers.flatMap((container) => [
      ...strangers(container, CONTAINER, 'spec.containers[].'),
      ...strangers(container.resources, ['claims', 'limits', 'requests'], 'spec.containers[].resources.'),
      ...['livenessProbe', 'readinessProbe', 'startupProbe'].flatMap((probe) =>
        strangers(container[probe], PROBE, `spec.containers[].${probe}.`),
      ),
    ]),
  ];
}

function steeringProblems(schema: z.core.$ZodType, value: Json | undefined, path: string): Objection[] {
  const input = inputOf(schema);
  if (value === null || value === '') return [];
  if (input instanceof z.core.$ZodObject && isObject(value)) {
    const { shape } = input._zod.def;
    const inner = Object.entries(shape).flatMap(([field, each]) =>
      field in value ? steeringProblems(each, value[field], `${path}${field}.`) : [],
    );
    return [...strangers(value, Object.keys(shape), path), ...inner];
  }
  if (value === undefined || z.safeParse(schema, value).success) return [];
  return [
    [
      `cannot read the value of ${path.slice(0, -1)}, which a patch sets`,
      'Write it as the KubeletConfiguration takes it.',
    ],
  ];
}

export function kubeletFieldObjections({ apiVersion, kind, ...config }: JsonObject): Objection[] {
  return steeringProblems(kubeletDocument, config, '');
}
