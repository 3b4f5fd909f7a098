import type { Site } from '../../cluster/site.ts';
import type { Description } from '../../inspect/describe/description.ts';
import type { Subject } from '../../inspect/describe/kinds.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';
import { descriptionOf, equals, typeOf } from './gather.ts';

/** For an object that is not there, the namespaces that have one of its name. */
export async function describeObject(
  at: Attempt,
  site: Site,
  subject: Subject,
): Promise<{ description: Description } | { elsewhere: string[] }> {
  const api = await apiOf(at, site);
  const description = await descriptionOf(api, subject);
  if (description) return { description };
  const others = await api.list(typeOf(subject.kind), { fields: equals('metadata.name', subject.name) });
  return { elsewhere: others.flatMap(({ metadata }) => metadata.namespace ?? []) };
}
