import type { Description } from '../../cluster/describe/description.ts';
import type { Subject } from '../../cluster/describe/kinds.ts';
import type { Site } from '../../cluster/site.ts';
import type { Attempt } from '../attempt.ts';
import { apiOf } from '../clients.ts';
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
