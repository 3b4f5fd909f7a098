// Whether a CertificateSigningRequest is a known kubelet's, for its own names alone.
import ipaddr from 'ipaddr.js';
import forge from 'node-forge';
import { z } from 'zod';
import type { ServingNode } from '../../cluster/kubelet-setting.ts';
import { canonicalIp, isIp } from '../../cluster/net.ts';

export const SIGNER = 'kubernetes.io/kubelet-serving';
export const USER_PREFIX = 'system:node:';
const GROUP = 'system:nodes';
const USAGES = ['digital signature', 'key encipherment', 'server auth'];
const OIDS = { commonName: '2.5.4.3', group: '2.5.4.10', extensions: '1.2.840.113549.1.9.14', altNames: '2.5.29.17' };
const [DNS_NAME, IP_ADDRESS] = [2, 7];

export const requestSchema = z.object({
  metadata: z.object({ name: z.string(), resourceVersion: z.string() }),
  spec: z.object({
    signerName: z.string(),
    username: z.string().default(''),
    groups: z.array(z.string()).default([]),
    usages: z.array(z.string()).default([]),
    request: z.string(),
  }),
  status: z.object({ conditions: z.array(z.unknown()).default([]) }).prefault({}),
});
type SigningRequest = z.infer<typeof requestSchema>;

type Der = forge.asn1.Asn1;
const partsOf = (node: Der | undefined) => (Array.isArray(node?.value) ? node.value : []);
const bytesOf = (node: Der | undefined) => z.string().parse(node?.value);
const oidOf = (node: Der | undefined) => forge.asn1.derToOid(forge.util.createBuffer(bytesOf(partsOf(node)[0])));

function only(nodes: Der[], oid?: string): Der[] {
  if (nodes.length !== 1 || (oid !== undefined && oidOf(nodes[0]) !== oid)) throw new Error('Not as a kubelet asks.');
  return partsOf(nodes[0]);
}

/** The API server has checked its signature. Throws if it asks for anything but a subject and alternative names. */
function contentOf(request: string): { subject: string[]; names: { type: number; bytes: string }[] } {
  const text = Buffer.from(request, 'base64').toString();
  const [block] = forge.pem.decode(text);
  // Where two readers could pick different blocks, neither is trusted.
  if (!block || text.split('-----').length !== 5) throw new Error('Not one request.');
  const [, subject, , attributes] = partsOf(partsOf(forge.asn1.fromDer(block.body))[0]);
  const [, values] = only(partsOf(attributes), OIDS.extensions);
  const altNames = only(only(partsOf(values)), OIDS.altNames).at(-1);
  return {
    subject: partsOf(subject)
      .flatMap(partsOf)
      .map((pair) => `${oidOf(pair)}=${bytesOf(partsOf(pair)[1])}`),
    names: partsOf(forge.asn1.fromDer(bytesOf(altNames))).map((name) => ({ type: name.type, bytes: bytesOf(name) })),
  };
}

/** Why it must not be approved. Undefined if it may be. */
export function objectionTo({ spec }: SigningRequest, nodes: ServingNode[]): string | undefined {
  const node = nodes.find(({ name }) => spec.username === USER_PREFIX + name);
  if (spec.signerName !== SIGNER) return 'it is for another signer';
  if (!node || !spec.groups.includes(GROUP)) return 'it does not come from the kubelet of a known host';
  if (!spec.usages.includes('server auth') || spec.usages.some((usage) => !USAGES.includes(usage))) {
    return 'its usages are not those of a server';
  }
  try {
    const { subject, names } = contentOf(spec.request);
    const own = [`${OIDS.group}=${GROUP}`, `${OIDS.commonName}=${spec.username}`];
    if (subject.length !== own.length || !own.every((part) => subject.includes(part))) {
      return "its subject is not its sender's";
    }
    const addresses = node.addresses.filter(isIp).map(canonicalIp);
    for (const { type, bytes } of names) {
      const isAddress = type === IP_ADDRESS;
      const name = isAddress ? canonicalIp(ipaddr.fromByteArray([...Buffer.from(bytes, 'binary')]).toString()) : bytes;
      if (isAddress ? addresses.includes(name) : type === DNS_NAME && name === node.name) continue;
      return `it names ${JSON.stringify(name.slice(0, 100))}, which the file does not give to ${node.name}`;
    }
    return names.length > 0 ? undefined : 'it names no address';
  } catch {
    return 'it asks for more than a kubelet does, or cannot be read';
  }
}
