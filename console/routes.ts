// The requests that the page makes.
import { z } from 'zod';
import { type Actor, LONGEST_REASON } from '../cluster/audit.ts';
import { Failure } from '../cluster/problem.ts';
import type { ClusterView, Steering } from './api.ts';
import { search, searchQuery } from './search.ts';
import type { ClusterWatcher } from './watcher.ts';

export interface Call {
  watchers: ClusterWatcher[];
  query: Record<string, string>;
  body: unknown;
  actor: Actor;
}

export class NotFound extends Failure {
  constructor(reason: string) {
    super('refused', { name: 'NotFound', reason, remedy: '' });
  }
}

const about = { operation: z.string(), reason: z.string().trim().max(LONGEST_REASON).optional() };
const steering: z.ZodType<Steering> = z.union([
  z.strictObject({ ...about, command: z.literal('retry'), hosts: z.array(z.string()) }),
  z.strictObject({ ...about, command: z.literal('skip'), hosts: z.array(z.string()).min(1) }),
  z.strictObject({ ...about, command: z.enum(['approve', 'pause', 'resume', 'cancel']) }),
]);

function stationOf({ watchers, query }: Call): ClusterWatcher {
  const watcher = watchers.find(({ known }) => known.name === query.cluster);
  if (!watcher) throw new NotFound(`No known cluster is called ${query.cluster ?? 'that'}.`);
  return watcher;
}

async function brief(watcher: ClusterWatcher): Promise<ClusterView> {
  const { operation, ...view } = await watcher.view();
  const steps = operation?.steps.filter(({ state }) => state === 'running' || state === 'parked') ?? [];
  return { ...view, operation: operation && { ...operation, steps } };
}

export const ROUTES = new Map<string, (call: Call) => Promise<unknown>>([
  ['GET /api/clusters', ({ watchers }) => Promise.all(watchers.map(brief))],
  ['GET /api/cluster', (call) => stationOf(call).view()],
  ['GET /api/history', ({ watchers, query }) => search(watchers, searchQuery.parse(query))],
  [
    'GET /api/record',
    async (call) => {
      const { records, damage } = await stationOf(call).history();
      const record = records.find(({ id }) => id === call.query.id);
      if (record) return { record, damage };
      throw damage.length > 0 ? new Failure('refused', ...damage) : new NotFound('The history has no such record.');
    },
  ],
  [
    'POST /api/steer',
    async (call) => {
      await stationOf(call).steer(steering.parse(call.body), call.actor);
      return {};
    },
  ],
]);
