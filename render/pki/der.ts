// A certificate's bytes (RFC 5280). node-forge's own certificate API knows only RSA and writes names and serial
// numbers that Go rejects, so only its ASN.1 encoder is used.
import { createHash, randomBytes, sign, X509Certificate, type KeyObject } from 'node:crypto';
import ipaddr from 'ipaddr.js';
import forge from 'node-forge';

const { asn1 } = forge;
const { Class, Type } = asn1;
type Value = forge.asn1.Asn1;

export const USAGE_OIDS = { server: '1.3.6.1.5.5.7.3.1', client: '1.3.6.1.5.5.7.3.2' };

export interface Identity {
  commonName: string;
  organizations: string[];
  dnsNames: string[];
  ips: string[];
  usages: (keyof typeof USAGE_OIDS)[];
}

const OIDS = {
  commonName: '2.5.4.3',
  organization: '2.5.4.10',
  subjectKeyId: '2.5.29.14',
  keyUsage: '2.5.29.15',
  altNames: '2.5.29.17',
  basicConstraints: '2.5.29.19',
  authorityKeyId: '2.5.29.35',
  extendedKeyUsage: '2.5.29.37',
};
const KEY_USAGE = { digitalSignature: 0x80, keyEncipherment: 0x20, certSign: 0x04 };

const primitive = (type: forge.asn1.Type, bytes: string) => asn1.create(Class.UNIVERSAL, type, false, bytes);
const sequence = (...items: Value[]) => asn1.create(Class.UNIVERSAL, Type.SEQUENCE, true, items);
const tagged = (tag: number, value: string | Value[]) =>
  // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- forge's types know only universal tags
  asn1.create(Class.CONTEXT_SPECIFIC, tag, Array.isArray(value), value);
const oid = (id: string) => primitive(Type.OID, asn1.oidToDer(id).getBytes());
const TRUE = primitive(Type.BOOLEAN, '\xff');

const encode = (value: Value) => asn1.toDer(value).getBytes();
const decode = (bytes: Buffer) => asn1.fromDer(bytes.toString('latin1'));
const children = (value?: Value) => (Array.isArray(value?.value) ? value.value : []);
const contents = (value?: Value) => (typeof value?.value === 'string' ? value.value : undefined);

/** The digests that Go picks for each kind of key. */
function schemeOf(key: KeyObject): { digest: string; id: Value } {
  if (key.asymmetricKeyType === 'rsa') {
    return { digest: 'sha256', id: sequence(oid('1.2.840.113549.1.1.11'), primitive(Type.NULL, '')) };
  }
  return key.asymmetricKeyDetails?.namedCurve === 'secp384r1'
    ? { digest: 'sha384', id: sequence(oid('1.2.840.10045.4.3.3')) }
    : { digest: 'sha256', id: sequence(oid('1.2.840.10045.4.3.2')) };
}

function nameOf({ commonName, organizations }: Identity): Value {
  const attribute = (id: string, text: string) => sequence(oid(id), primitive(Type.UTF8, forge.util.encodeUtf8(text)));
  const parts = [
    ...organizations.map((organization) => attribute(OIDS.organization, organization)),
    attribute(OIDS.commonName, commonName),
  ];
  return sequence(...parts.map((part) => asn1.create(Class.UNIVERSAL, Type.SET, true, [part])));
}

function timeOf(date: Date): Value {
  const digits = date.toISOString().replace(/[-:T]|\.\d+/g, '');
  return date.getUTCFullYear() < 2050
    ? primitive(Type.UTCTIME, digits.slice(2))
    : primitive(Type.GENERALIZEDTIME, digits);
}

/** Positive and with no leading zero byte, as DER demands. */
function serialNumber(): Value {
  const bytes = randomBytes(16);
  bytes.writeUInt8((bytes.readUInt8(0) & 0x3f) | 0x40);
  return primitive(Type.INTEGER, bytes.toString('latin1'));
}

/** Copied, never rebuilt: verifiers match both byte for byte, and other tools encode and derive them differently. */
function issuerOf(ca: X509Certificate): { name: Value; keyId?: string } {
  const fields = children(children(decode(ca.raw))[0]);
  const name = fields.filter((field) => field.tagClass === Class.UNIVERSAL)[4];
  if (!name) throw new Error('The CA certificate has no subject.');
  // Extensions are the last tagged field, if there are any.
  const wrapper = fields.findLast((field) => field.tagClass === Class.CONTEXT_SPECIFIC);
  const extensions = children(children(wrapper)[0]).map(children);
  const found = contents(extensions.find(([id]) => contents(id) === contents(oid(OIDS.subjectKeyId)))?.at(-1));
  return { name, keyId: found && contents(asn1.fromDer(found)) };
}

function extension(id: string, critical: boolean, value: Value): Value {
  return sequence(oid(id), ...(critical ? [TRUE] : []), primitive(Type.OCTETSTRING, encode(value)));
}

function keyUsage(bits: number): Value {
  const unused = Math.log2(bits & -bits);
  return extension(OIDS.keyUsage, true, primitive(Type.BITSTRING, String.fromCharCode(unused, bits)));
}

export interface Draft {
  identity: Identity;
  publicKey: KeyObject;
  notBefore: Date;
  notAfter: Date;
}

/** PEM. Without `ca`, the certificate is a self-signed authority. */
export function certificateText(draft: Draft, signer: KeyObject, ca?: X509Certificate): string {
  const { identity } = draft;
  const publicKey = draft.publicKey.export({ type: 'spki', format: 'der' });
  const issuer = ca ? issuerOf(ca) : { name: nameOf(identity) };
  const altNames = [
    ...identity.dnsNames.map((name) => tagged(2, name)),
    ...identity.ips.map((ip) => tagged(7, String.fromCharCode(...ipaddr.process(ip).toByteArray()))),
  ];
  const usages = identity.usages.map((usage) => oid(USAGE_OIDS[usage]));
  const keyId = createHash('sha256').update(publicKey).digest().toString('latin1', 0, 20);
  const extensions = [
    keyUsage(KEY_USAGE.digitalSignature | KEY_USAGE.keyEncipherment | (ca ? 0 : KEY_USAGE.certSign)),
    usages.length > 0 && extension(OIDS.extendedKeyUsage, false, sequence(...usages)),
    extension(OIDS.basicConstraints, true, ca ? sequence() : sequence(TRUE)),
    !ca && extension(OIDS.subjectKeyId, false, primitive(Type.OCTETSTRING, keyId)),
    issuer.keyId !== undefined && extension(OIDS.authorityKeyId, false, sequence(tagged(0, issuer.keyId))),
    altNames.length > 0 && extension(OIDS.altNames, false, sequence(...altNames)),
  ].filter((entry) => entry !== false);

  const scheme = schemeOf(signer);
  const body = sequence(
    tagged(0, [primitive(Type.INTEGER, '\x02')]),
    serialNumber(),
    scheme.id,
    issuer.name,
    sequence(timeOf(draft.notBefore), timeOf(draft.notAfter)),
    nameOf(identity),
    decode(publicKey),
    tagged(3, [sequence(...extensions)]),
  );
  const signature = sign(scheme.digest, Buffer.from(encode(body), 'latin1'), signer).toString('latin1');
  const whole = sequence(body, scheme.id, primitive(Type.BITSTRING, `\0${signature}`));
  return new X509Certificate(Buffer.from(encode(whole), 'latin1')).toString();
}
