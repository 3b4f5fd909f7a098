import { GO } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { ENDPOINT_UNITS } from '../../render/endpoint.ts';
import { converge } from '../resources/converge.ts';
import { type Attempt, until, wait } from '../runtime/attempt.ts';
import { endpointResources } from './resources.ts';

const HELD_WITHIN_SECONDS = 30;

/** Ends once some host holds the address. No API server need be up. */
export async function endpoint(at: Attempt, site: Site, node: Node): Promise<void> {
  await converge(at, ...endpointResources(at, site, node, false));
  const address = site.settings.virtualIp?.address;
  if (address === undefined) return;
  await until(
    at,
    HELD_WITHIN_SECONDS,
    async () =>
      (await at.host.probe(address, site.endpoint.port)) === 'unreachable'
        ? wait(
            'VirtualIp',
            `No host answers at the virtual IP ${address}.`,
            `Read the log lines of keepalived and haproxy, and open port ${site.endpoint.port} on the control-plane hosts.`,
          )
        : GO,
    async () => (await Promise.all(ENDPOINT_UNITS.map((unit) => at.host.journal(unit, 10)))).flat(),
  );
}
export { endpointProblems, endpointServes, proveEndpoint } from './proof.ts';
