// What objects of all kinds have: metadata, conditions and events.
import { z } from 'zod';
import { age, type Fact, fact, harmless, type Occurrence, section } from './description.ts';

export const text = z.string().default('');
export const texts = z.array(z.string()).default([]);
export const textMap = z.record(z.string(), z.string()).default({});
/** The API writes a time that is not set as null. */
export const time = z.string().nullish();
export const listOf = <T extends z.ZodType>(item: T) =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);

export const metadata = z.object({
  name: z.string(),
  namespace: z.string().optional(),
  uid: text,
  labels: textMap,
  annotations: textMap,
  finalizers: texts,
  creationTimestamp: time,
  deletionTimestamp: time,
  deletionGracePeriodSeconds: z.number().default(0),
  ownerReferences: listOf(z.object({ kind: text, name: text, controller: z.boolean().default(false) })),
});
export type Metadata = z.infer<typeof metadata>;
export const metadataOf = (object: unknown): Metadata => z.object({ metadata }).parse(object).metadata;

export function pairs(map: Record<string, string>): string[] {
  return Object.entries(map)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, value]) => `${key}=${value}`);
}

/** It repeats the whole object, with any password in its environment. */
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

export function identityFacts({ name, namespace, labels, annotations, creationTimestamp }: Metadata): Fact[] {
  const { [LAST_APPLIED]: _, ...shown } = annotations;
  return [
    fact('Name', name),
    fact('Namespace', namespace),
    fact('Labels', pairs(labels)),
    fact('Annotations', pairs(shown)),
    fact('Created', creationTimestamp),
  ].flat();
}

/** The phase, unless the object is being deleted. Its deletionTimestamp is when the grace period ends. */
export function statusFacts(meta: Metadata, phase: string | undefined, now: number): Fact[] {
  const finalizers = fact('Finalizers', meta.finalizers.length > 0 ? meta.finalizers : undefined);
  if (!meta.deletionTimestamp) return [...fact('Status', phase), ...finalizers];
  const since = Date.parse(meta.deletionTimestamp) - meta.deletionGracePeriodSeconds * 1000;
  return [
    fact('Status', `Terminating (lasts ${age(now - since)})`),
    fact('Terminating Since', new Date(since).toISOString().replace('.000', '')),
    fact('Phase', phase),
    finalizers,
  ].flat();
}

export const conditions = listOf(
  z.object({ type: text, status: text, reason: text, message: text, lastTransitionTime: time }),
);

export function conditionFacts(all: z.infer<typeof conditions>): Fact[] {
  const facts = all.map(({ type, status, reason, message, lastTransitionTime: since }) =>
    fact(type, [status, reason, since && `since ${since}`, message && `(${message})`].filter(Boolean).join(' ')),
  );
  return section('Conditions', ...facts);
}

const event = z.object({
  metadata,
  involvedObject: z.object({ uid: text }),
  type: text,
  reason: text,
  message: text,
  count: z.number().default(1),
  firstTimestamp: time,
  lastTimestamp: time,
  eventTime: time,
  series: z.object({ count: z.number().default(1), lastObservedTime: time }).nullish(),
  source: z.object({ component: text }).prefault({}),
  reportingComponent: text,
});

const MOST_EVENTS = 50;

/** Of the events that name the object, the latest that are about this very one and not an earlier one of its name. */
export function eventsOf(object: unknown, events: unknown[]): Occurrence[] {
  const { uid, name, annotations } = metadataOf(object);
  // A kubelet gives its node's name as the uid, and for a static pod the uid of the pod and not of its mirror.
  const own = ['', uid, name, annotations['kubernetes.io/config.mirror']];
  return events
    .map((each) => event.parse(each))
    .filter(({ involvedObject }) => own.includes(involvedObject.uid))
    .map((each) => {
      const last = each.series?.lastObservedTime ?? each.lastTimestamp ?? each.eventTime ?? each.firstTimestamp;
      return {
        type: harmless(each.type),
        reason: harmless(each.reason),
        at: Date.parse(last ?? each.metadata.creationTimestamp ?? '') || 0,
        count: each.series?.count ?? each.count,
        from: harmless(each.source.component || each.reportingComponent),
        message: harmless(each.message),
      };
    })
    .sort((a, b) => a.at - b.at)
    .slice(-MOST_EVENTS);
}
