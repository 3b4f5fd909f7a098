// Whether `controlPlaneEndpoint` leads from this host to this cluster.
import { hostPort } from '../../cluster/net.ts';
import { GO, messageOf, type Problem } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { type Attempt, until } from '../runtime/attempt.ts';

/** A load balancer takes a few checks to notice that an API server is back. */
const PATIENCE_SECONDS = 30;
const API_SERVER = /"gitVersion"|"kind":\s*"Status"/;

const urlOf = ({ endpoint }: Site) => `https://${hostPort(endpoint.host, endpoint.port)}/version`;

/** Whether some Kubernetes API server answers at the endpoint, with or without letting an unknown client in. */
export async function endpointServes(at: Attempt, site: Site): Promise<boolean> {
  const answer = await at.host.get(urlOf(site)).catch(() => undefined);
  return API_SERVER.test(answer?.body ?? '');
}

/** With `anyName`, for a plan: the API servers' certificates do not name a new endpoint yet, but their CA tells. */
export async function endpointProblems(at: Attempt, site: Site, anyName: boolean): Promise<Problem[]> {
  const complaint = await at.host
    .get(urlOf(site), { ca: site.ca, anyName })
    .then(({ status, body }) => (API_SERVER.test(body) ? undefined : `Something else answers ${status}.`), messageOf);
  if (complaint === undefined) return [];
  const { host, port } = site.endpoint;
  const reason = `The new endpoint ${hostPort(host, port)} does not lead from this host to this cluster. ${complaint}`;
  const remedy =
    "Correct controlPlaneEndpoint, or have its name and its load balancer lead to this cluster's API servers.";
  return [{ name: 'Endpoint', host: at.contact.address, reason, remedy }];
}

export function proveEndpoint(at: Attempt, site: Site): Promise<void> {
  return until(at, Math.min(PATIENCE_SECONDS, site.settings.timeouts.kubeletHealthCheck), async () => {
    const [problem] = await endpointProblems(at, site, false);
    return problem ? { verdict: 'wait', ...problem } : GO;
  });
}
