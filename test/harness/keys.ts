// The keys on a cluster's hosts, before and after a rotation.
import assert from 'node:assert/strict';
import { CLUSTER_RECORD } from '../../cluster/paths.ts';
import { expiredAuthority } from '../fixtures/expired-ca.ts';
import type { LabHost } from '../lab/index.ts';
import { linesOf, onEach, PKI } from './hosts.ts';

const FOLDERS = '/etc/kubernetes /var/lib/kubelet/pki /var/lib/slipway /run/slipway';

/** A line of each private key that a CA has certified or the hosts share, a piece of each embedded one, and the key to Secrets. */
export async function privateKeys(hosts: LabHost[]): Promise<string[]> {
  const texts = await onEach(hosts, (host) =>
    host.sh('find /etc/kubernetes /var/lib/kubelet/pki -type f ! -name kubelet.key -exec cat {} +'),
  );
  const pieces = /(?<=PRIVATE KEY-----\n)[\w+/]{64}|(?<=secret: "?)[\w+/]{43}|(?<=client-key-data: \S{60})\S{60}/g;
  return [...new Set(Object.values(texts).join('\n').match(pieces))];
}

export async function assertGone(hosts: LabHost[], keys: string[]): Promise<void> {
  assert(keys.length > 0);
  const holders = await onEach(hosts, (host) => host.sh(`grep -rlaFf - ${FOLDERS} || [ $? = 1 ]`, keys.join('\n')));
  assert.deepEqual(Object.values(holders).flatMap(linesOf), []);
}

/** The hosts share the machine's clock, so it is the CAs' certificates that are changed. */
export async function expireAuthorities(signer: LabHost, hosts: LabHost[]): Promise<void> {
  for (const name of ['ca', 'front-proxy-ca', 'etcd/ca']) {
    const [cert, key] = await Promise.all(['crt', 'key'].map((suffix) => signer.sh(`cat ${PKI}/${name}.${suffix}`)));
    const expired = expiredAuthority({ cert, key });
    await onEach(hosts, async (host) => {
      const paths = `${PKI}/${name}.crt ${CLUSTER_RECORD} /etc/kubernetes/*.conf`;
      for (const path of linesOf(await host.sh(`ls ${paths} 2>/dev/null || true`))) {
        const spellings = [(pem) => pem, JSON.stringify, btoa];
        const was = await host.sh(`cat ${path}`);
        const now = spellings.reduce((text, spell) => text.replace(spell(cert), spell(expired)), was);
        if (now !== was) await host.sh(`cat >${path}`, now);
      }
    });
  }
}
