// The API as the operator's own machine reaches it, since that is where an addon's files and helm are.
import { once } from 'node:events';
import { connect } from 'node:net';
import type { Kubernetes } from '../../access/host.ts';
import { kubernetesOver } from '../../access/kubernetes/api.ts';
import type { HelmCall } from '../../access/kubernetes/helm.ts';
import { DIAL_TIMEOUT_MS } from '../../access/transport.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import { clientIdentity } from '../../render/pki/certificates.ts';
import { generateKey, matches, publicKeyOf, sign } from '../../render/pki/x509.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { authorityOf } from '../runtime/clients.ts';
import { assertClaim } from '../state/claim.ts';

/** A certificate from a control-plane host without SSH. With it, the API is dialled at the endpoint. */
export interface Pass {
  cert: string;
  ca: string;
}

export interface ApiAccess {
  site: Site;
  pass?: Pass;
}

export type Connection = NonNullable<HelmCall['cluster']>;

/** Made once for this process. It reaches no payload, and a disk only in helm's kubeconfig. */
let ownKey: Promise<string> | undefined;
const privateKey = () => (ownKey ??= generateKey('ECDSA-P256'));

/** Runs on the operator's executor, and touches no host. */
export async function addonKey(_at: Attempt): Promise<string> {
  return publicKeyOf(await privateKey());
}

/** `waitSeconds` is the longest single wait of the work that it is for, which has a few of them. */
export async function signAddonKey(at: Attempt, site: Site, publicKey: string, waitSeconds: number): Promise<Pass> {
  if (at.epoch > 0) await assertClaim(at);
  const authority = await authorityOf(at, site, 'ca');
  const seconds = Math.ceil(waitSeconds) * 4 + 600;
  return { cert: sign(clientIdentity('slipway', 'system:masters'), publicKey, authority, seconds), ca: authority.cert };
}

function atEndpoint({ endpoint: { host, port } }: Site, credentials: Connection['credentials']) {
  async function dial() {
    const socket = connect({ host, port, noDelay: true });
    await once(socket, 'connect', { signal: AbortSignal.timeout(DIAL_TIMEOUT_MS) }).catch((error: unknown) => {
      socket.destroy();
      throw error;
    });
    return socket;
  }
  return kubernetesOver(dial, host, port, credentials);
}

export async function connected<T>(
  at: Attempt,
  { site, pass }: ApiAccess,
  waitSeconds: number,
  work: (connection: Connection) => Promise<T>,
): Promise<T> {
  const key = await privateKey();
  const credentials = { ...(pass ?? (await signAddonKey(at, site, publicKeyOf(key), waitSeconds))), key };
  if (!matches(credentials)) {
    const reason = 'The certificate for the addons was made for a command that has ended.';
    throw new Failure('transient', { name: 'AddonAccess', reason, remedy: 'Retry.' });
  }
  if (!pass) {
    const { address, bindPort } = at.contact;
    const api: Kubernetes = at.host.kubernetes(address, bindPort, credentials);
    return work({ api, address, credentials });
  }
  const api = atEndpoint(site, credentials);
  try {
    return await work({ api, address: site.endpoint.host, credentials });
  } finally {
    api.close();
  }
}
