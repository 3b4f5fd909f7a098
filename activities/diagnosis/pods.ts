// Why a workload's pods are not Ready, from their state, their events and their own logs.
import { z } from 'zod';
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { causeIn, LINES_SEARCHED } from '../../cluster/cause.ts';
import type { PodTrouble } from '../../inspect/diagnosis/examination.ts';
import { scrubLines, scrubText } from './scrub.ts';

const WIDTH = 400;

const text = z.string().default('');
const why = z.object({ reason: text, message: text }).optional();
const container = z.object({
  name: text,
  ready: z.boolean().default(false),
  restartCount: z.number().default(0),
  state: z.object({ waiting: why, terminated: why }).prefault({}),
  lastState: z.object({ terminated: why }).prefault({}),
});
const conditions = z.array(z.object({ type: text, status: text, message: text })).nullish();
const podSchema = z.object({
  metadata: z.object({ name: text, namespace: text }),
  spec: z.object({ nodeName: z.string().optional() }).prefault({}),
  status: z
    .object({
      conditions,
      initContainerStatuses: z.array(container).default([]),
      containerStatuses: z.array(container).default([]),
    })
    .prefault({}),
});
const eventSchema = z.object({ reason: text, message: text, lastTimestamp: z.string().nullish() });

/** Of an object, the latest that says more than that something is being tried again. */
async function lastWarning(api: Kubernetes, { kind, metadata }: ApiObject): Promise<string | undefined> {
  const fields = `involvedObject.kind=${kind},involvedObject.name=${metadata.name},type=Warning`;
  const events = await api
    .list({ apiVersion: 'v1', kind: 'Event', namespace: metadata.namespace }, { fields })
    .catch(() => []);
  const last = events
    .map((event) => eventSchema.parse(event))
    .sort((a, b) => (a.lastTimestamp ?? '').localeCompare(b.lastTimestamp ?? ''))
    .findLast(({ reason, message }) => reason !== 'BackOff' && !/^Error: \w+$/.test(message));
  return last && `${last.reason}: ${last.message}`;
}

async function lookAt(api: Kubernetes, object: ApiObject): Promise<Omit<PodTrouble, 'pod' | 'node'>> {
  const { metadata, status } = podSchema.parse(object);
  const unplaced = status.conditions?.find((each) => each.type === 'PodScheduled' && each.status === 'False');
  if (unplaced) return { state: 'cannot be scheduled', cause: unplaced.message, restarts: 0 };
  const unready = [...status.initContainerStatuses, ...status.containerStatuses].find(({ ready }) => !ready);
  const restarts = unready?.restartCount ?? 0;
  const { waiting, terminated } = unready?.state ?? {};
  if (!unready || (waiting && waiting.reason !== 'CrashLoopBackOff')) {
    const own = waiting?.message ? `${waiting.reason}: ${waiting.message}` : undefined;
    return { state: 'has not started', cause: (await lastWarning(api, object)) ?? own, restarts };
  }
  const ended = terminated ?? (waiting && unready.lastState.terminated);
  const query = `container=${unready.name}&tailLines=${LINES_SEARCHED}`;
  const log = await api
    .text(`/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}/log?${query}`)
    .catch(() => '');
  const { cause, lines } = causeIn(scrubLines(log.split('\n'), Infinity), ended ? 'exited' : 'running');
  const state = ended ? 'keeps exiting' : 'is not Ready';
  if (ended?.reason === 'OOMKilled') return { state, cause: ended.reason, restarts };
  if (cause) return { state, cause, log: lines.map((line) => line.slice(0, WIDTH)), restarts };
  return { state, cause: ended?.message || (await lastWarning(api, object)), restarts };
}

export async function troubleOf(api: Kubernetes, object: ApiObject): Promise<PodTrouble> {
  const { cause, ...seen } = await lookAt(api, object);
  const { metadata, spec } = podSchema.parse(object);
  return { pod: metadata.name, node: spec.nodeName, ...seen, cause: cause && scrubText(cause).slice(0, WIDTH) };
}

/** Why its controller has made no pod. */
export async function whyNoPod(api: Kubernetes, workload: ApiObject): Promise<string | undefined> {
  const found = z.object({ status: z.object({ conditions }) }).safeParse(workload).data?.status.conditions;
  const cause = found?.find(({ type }) => type === 'ReplicaFailure')?.message ?? (await lastWarning(api, workload));
  return cause && scrubText(cause).slice(0, WIDTH);
}
