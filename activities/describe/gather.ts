// Reads an object and what surrounds it, for the describers.
import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { accountFacts, secretsNamedBy } from '../../inspect/describe/account.ts';
import { budgetFacts } from '../../inspect/describe/budget.ts';
import type { Description, Fact } from '../../inspect/describe/description.ts';
import { type Kind, KINDS, type Subject } from '../../inspect/describe/kinds.ts';
import { eventsOf } from '../../inspect/describe/metadata.ts';
import { policyFacts, serviceFacts } from '../../inspect/describe/network.ts';
import { nodeFacts } from '../../inspect/describe/node.ts';
import { podFacts } from '../../inspect/describe/pod.ts';
import { claimFacts, volumeFacts, volumeNameOf } from '../../inspect/describe/storage.ts';

const core = (kind: string, namespace?: string) => ({ apiVersion: 'v1', kind, namespace });
export const typeOf = (kind: Kind, namespace?: string) => ({ apiVersion: KINDS[kind].apiVersion, kind, namespace });

/** A field selector's term. */
export const equals = (field: string, value: string) => `${field}=${value.replace(/[\\,=]/g, '\\$&')}`;

type Describer = (api: Kubernetes, object: ApiObject, subject: Subject, now: number) => Fact[] | Promise<Fact[]>;

const DESCRIBERS: Record<Kind, Describer> = {
  async Node(api, object, { name }, now) {
    const fields = `spec.nodeName=${name},status.phase!=Succeeded,status.phase!=Failed`;
    return nodeFacts(object, { pods: await api.list(core('Pod'), { fields }) }, now);
  },
  async Pod(api, object, { namespace: name = 'default' }, now) {
    const [namespace, budgets] = await Promise.all([
      api.get({ ...core('Namespace'), name }),
      api.list(typeOf('PodDisruptionBudget', name)),
    ]);
    return podFacts(object, { namespace, budgets }, now);
  },
  PersistentVolume: (_api, object, _subject, now) => volumeFacts(object, now),
  async PersistentVolumeClaim(api, object, { namespace }, now) {
    const name = volumeNameOf(object);
    const volume = name ? await api.get({ ...core('PersistentVolume'), name }) : undefined;
    return claimFacts(object, { volume, pods: await api.list(core('Pod', namespace)) }, now);
  },
  NetworkPolicy: (_api, object, _subject, now) => policyFacts(object, now),
  async Service(api, object, { name, namespace }, now) {
    const type = { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice', namespace };
    const slices = await api.list(type, { labels: `kubernetes.io/service-name=${name}` });
    return serviceFacts(object, { slices }, now);
  },
  async ServiceAccount(api, object, { namespace }, now) {
    const secrets = core('Secret', namespace);
    // The API does not check these references, so one may be no name at all. A selector takes any text.
    const named = secretsNamedBy(object).map((name) => api.list(secrets, { fields: equals('metadata.name', name) }));
    const existing = (await Promise.all(named)).flat().map(({ metadata }) => metadata.name);
    const tokens = await api.list(secrets, { fields: 'type=kubernetes.io/service-account-token' });
    return accountFacts(object, { existing, tokens }, now);
  },
  PodDisruptionBudget: async (api, object, { namespace }, now) =>
    budgetFacts(object, { pods: await api.list(core('Pod', namespace)) }, now),
};

export async function descriptionOf(api: Kubernetes, subject: Subject): Promise<Description | undefined> {
  const { kind, name, namespace } = subject;
  const object = await api.get({ ...typeOf(kind, namespace), name });
  if (!object) return undefined;
  const fields = [equals('involvedObject.kind', kind), equals('involvedObject.name', name)].join();
  const [facts, events] = await Promise.all([
    DESCRIBERS[kind](api, object, subject, Date.now()),
    api.list(core('Event', namespace), { fields }),
  ]);
  return { kind, name, namespace, facts, events: eventsOf(object, events) };
}
