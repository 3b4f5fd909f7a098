import { stampPath } from '../../render/stamp.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';
import type { Resource } from './converge.ts';

export interface Service {
  unit: string;
  /** The files whose digests the unit records each time it starts. */
  inputs: string[];
  /** The unit records others too, which something else looks after. */
  partial?: true;
}

/** Why the unit must restart, judged by what it started with and never by what was just written. */
export async function restartReason(
  at: Attempt,
  { unit, inputs, partial }: Service,
  pending: ReadonlySet<string>,
): Promise<string | undefined> {
  const changing = inputs.find((path) => pending.has(path));
  if (changing) return `${changing} changes`;
  const [state, stamp] = await Promise.all([at.host.service(unit), readFile(at, stampPath(unit))]);
  if (!state.active) return 'not running';
  if (!state.enabled) return 'not enabled';
  if (stamp === undefined) return 'a restart is owed';
  const started = new Set(stamp.split('\n'));
  const stale = [...(await at.host.digests(inputs))].find(([path, digest]) => !started.has(`${digest}  ${path}`));
  if (stale) return `started before ${stale[0]} changed`;
  const dropped = [...started]
    .map((line) => line.slice(66))
    .find((path) => path.startsWith('/') && !inputs.includes(path));
  return dropped && !partial ? `started with ${dropped}` : undefined;
}

/** A systemd unit that runs with its inputs as they are now. */
export function runningService(at: Attempt, service: Service, restart: () => Promise<void>): Resource {
  return {
    async check(pending) {
      const reason = await restartReason(at, service, pending);
      return reason ? [{ what: service.unit, reason, restarts: service.unit.replace(/\.service$/, '') }] : [];
    },
    apply: restart,
  };
}
