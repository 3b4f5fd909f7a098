// Ages a cluster by a year. The hosts share the machine's clock, so it is the certificates that are changed.
import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { KUBELET_CLIENT_CERTIFICATE } from '../../cluster/paths.ts';
import { USAGE_OIDS } from '../../render/pki/der.ts';
import { type Identity, type Pair, sign } from '../../render/pki/x509.ts';
import type { LabHost } from '../lab/index.ts';
import { linesOf, onEach, PKI } from './hosts.ts';

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n/;
const EMBEDDED = /(?<=client-certificate-data: )\S+/;

function identityOf(cert: X509Certificate): Identity {
  const { CN, O } = cert.toLegacyObject().subject;
  const names = cert.subjectAltName?.split(', ').map((entry) => entry.replace(/^(DNS|IP Address):/, '')) ?? [];
  return {
    commonName: String(CN),
    organizations: [O ?? []].flat(),
    dnsNames: names.filter((name) => !isIP(name)),
    ips: names.filter((name) => isIP(name)),
    usages: (['server', 'client'] as const).filter((usage) => cert.keyUsage.includes(USAGE_OIDS[usage])),
  };
}

/** The same certificate, for the same key and from the same CA, but expired a minute ago. */
function expired(pem: string, authorities: Pair[]): string {
  const cert = new X509Certificate(pem);
  const ca = authorities.find((each) => cert.verify(new X509Certificate(each.cert).publicKey));
  if (!ca) throw new Error(`No CA of the cluster signed ${cert.subject}.`);
  return sign(identityOf(cert), cert.publicKey.export({ type: 'spki', format: 'pem' }).toString(), ca, -60);
}

/** Replaces every leaf, kubeconfig and kubelet client certificate. Returns each host's changed paths. */
export async function expireCertificates(signer: LabHost, hosts: LabHost[]): Promise<Record<string, string[]>> {
  const authorities = await Promise.all(
    ['ca', 'front-proxy-ca', 'etcd/ca'].map(async (name) => ({
      cert: await signer.sh(`cat ${PKI}/${name}.crt`),
      key: await signer.sh(`cat ${PKI}/${name}.key`),
    })),
  );
  return onEach(hosts, async (host) => {
    const leaves = await host.sh(`find ${PKI} -name '*.crt' ! -name '*ca.crt'`);
    const kubeconfigs = await host.sh('grep -l client-certificate-data /etc/kubernetes/*.conf || [ $? = 1 ]');
    const paths = [...linesOf(leaves), ...linesOf(kubeconfigs), KUBELET_CLIENT_CERTIFICATE];
    for (const path of paths) {
      const text = (await host.sh(`cat ${path}`))
        .replace(CERTIFICATE, (pem) => expired(pem, authorities))
        .replace(EMBEDDED, (data) => btoa(expired(atob(data), authorities)));
      await host.sh(`cat >${path}`, text);
    }
    return paths;
  });
}
