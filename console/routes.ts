// The requests that the page makes.
import { z } from 'zod';
import { type Actor, LONGEST_REASON } from '../cluster/audit.ts';
import { Failure } from '../cluster/problem.ts';
import type { ClusterView, FleetSteering, Me, Start, Steering } from './api.ts';
import { FleetWatcher } from './fleet-watcher.ts';
import type { Visitor } from './guard.ts';
import { search, searchQuery } from './search.ts';
import type { ClusterWatcher } from './watcher.ts';

export interface Call {
  watchers: ClusterWatcher[];
  query: Record<string, string>;
  body: unknown;
  fleets: FleetWatcher[];
  visitor: Visitor;
  signOut(): unknown;
}

export class Forbidden extends Failure {
  constructor(reason: string, remedy: string) {
    super('refused', { name: 'Forbidden', reason, remedy });
  }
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

const fleetSteering: z.ZodType<FleetSteering> = z.strictObject({
  rollout: z.string(),
  waiting: z.string().optional(),
  reason: about.reason,
  command: z.enum(['retry', 'skip', 'approve', 'pause', 'resume', 'cancel']),
  clusters: z.array(z.string()),
});

const start: z.ZodType<Start> = z.strictObject({ digest: z.string(), reason: about.reason });

/** Every change takes its actor from here. */
function actorFor({ visitor }: Call, right: 'maySteer' | 'mayStart'): Actor {
  if (visitor[right]) return visitor.actor;
  if (!visitor.maySteer) throw new Forbidden('A viewer can change nothing.', 'Ask an operator.');
  throw new Forbidden(
    'With a shared password, the console starts nothing.',
    'Run it with --oidc-issuer, or use `slipway apply`.',
  );
}

const changing =
  (right: 'maySteer' | 'mayStart', change: (call: Call, actor: Actor) => Promise<void>) => async (call: Call) => {
    await change(call, actorFor(call, right));
    return {};
  };

function fleetOf({ fleets, query }: Call): FleetWatcher {
  const fleet = fleets.find(({ name }) => name === query.fleet);
  if (!fleet) throw new NotFound(`No known fleet is called ${query.fleet ?? 'that'}.`);
  return fleet;
}

const subjectOf = (call: Call) => (call.query.fleet === undefined ? watcherOf(call) : fleetOf(call));

function watcherOf({ watchers, query }: Call): ClusterWatcher {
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
  ['GET /api/cluster', (call) => watcherOf(call).view()],
  ['GET /api/history', ({ watchers, query }) => search(watchers, searchQuery.parse(query))],
  [
    'GET /api/record',
    async (call) => {
      const { records, damage } = await watcherOf(call).history();
      const record = records.find(({ id }) => id === call.query.id);
      if (record) return { record, damage };
      throw damage.length > 0 ? new Failure('refused', ...damage) : new NotFound('The history has no such record.');
    },
  ],
  [
    'GET /api/me',
    ({ visitor: { actor, ...rights }, fleets }): Promise<Me> =>
      Promise.resolve({ name: actor.name, ...rights, fleets: fleets.map(({ name }) => name) }),
  ],
  ['GET /api/fleet', (call) => fleetOf(call).view()],
  ['GET /api/plan', (call) => subjectOf(call).plan()],
  ['POST /api/start', changing('mayStart', (call, actor) => subjectOf(call).start(start.parse(call.body), actor))],
  ['POST /api/steer', changing('maySteer', (call, actor) => watcherOf(call).steer(steering.parse(call.body), actor))],
  [
    'POST /api/steer-fleet',
    changing('maySteer', (call, actor) => fleetOf(call).steer(fleetSteering.parse(call.body), actor)),
  ],
  ['POST /api/sign-out', (call) => Promise.resolve({ ended: call.signOut() })],
]);
