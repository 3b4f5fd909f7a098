// Runs the real kubeadm where it can dial nothing, and reads what it and Slipway wrote into comparable values.
import { createPrivateKey, createPublicKey, X509Certificate } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import forge from 'node-forge';
import { parse } from 'yaml';
import { command } from '../lab/process.ts';
import { kubernetesBin } from '../lab/tools.ts';

const SCRIPT = `
set -eu
kubeadm=$1 root=$2 config=$3 etcd=$4
mount --bind "$root/etc" /etc
mount --bind "$root/var/lib" /var/lib
mount -t tmpfs none /run
umask 022
# The dry run goes first, on an empty /etc. It shows what only a live host or cluster would get.
# Preflight would wait for an external etcd.
[ -n "$etcd" ] && skip= || skip=--skip-phases=preflight
"$kubeadm" init --dry-run $skip --ignore-preflight-errors=all --config "$config"
mv /etc/kubernetes/tmp/kubeadm-init-dryrun* "$root/dry-run"
rmdir /etc/kubernetes/tmp
for phase in 'certs all' 'kubeconfig all' \${etcd:+'etcd local'} 'control-plane all'; do
  "$kubeadm" init phase $phase --config "$config" >&2
done
`;

export const readYaml = (text: string) => parse(text, { version: '1.1' });

/** Leaves ROOT/etc/kubernetes and ROOT/dry-run, and returns the API objects that kubeadm would create. */
export async function runKubeadm(version: string, root: string, config: string, localEtcd = true) {
  for (const folder of ['/etc', '/var/lib']) mkdirSync(join(root, folder), { recursive: true });
  // Both programs must find the same CA folders.
  for (const folder of ['/etc/pki/ca-trust', '/etc/pki/tls/certs', '/etc/ca-certificates'].filter(existsSync)) {
    mkdirSync(join(root, folder), { recursive: true });
  }
  const kubeadm = join(await kubernetesBin(version), 'kubeadm');
  const shell = ['env', '-i', 'PATH=/usr/sbin:/usr/bin:/sbin:/bin', 'sh', '-c', SCRIPT, 'sh', kubeadm, root, config];
  const output = await command('unshare', [
    '--mount',
    '--net',
    '--propagation',
    'private',
    ...shell,
    localEtcd ? 'local' : '',
  ]);
  const created = /action CREATE .*\n\[dryrun\] Attached object:\n((?:[^[\n].*\n)+)/g;
  return [...output.matchAll(created)]
    .map(([, text]) => readYaml(text.replace(/^\t/gm, '')))
    .filter(({ kind }) => kind !== 'Secret');
}

function describeKey(key: ReturnType<typeof createPublicKey>) {
  const { modulusLength, namedCurve } = key.asymmetricKeyDetails ?? {};
  return { type: key.asymmetricKeyType, modulusLength, namedCurve };
}

/** By OID. Key identifiers differ with every key, and SANs are compared as a set. */
function extensionsOf(certificate: X509Certificate) {
  const [signed] = forge.asn1.fromDer(certificate.raw.toString('binary')).value;
  const extensions = signed.value.at(-1).value[0].value.map(({ value: [id, ...rest] }) => {
    const oid = forge.asn1.derToOid(id.value);
    const varies = ['2.5.29.14', '2.5.29.35', '2.5.29.17'].includes(oid);
    return [oid, { critical: rest.length === 2, value: varies ? '' : forge.util.bytesToHex(rest.at(-1).value) }];
  });
  return Object.fromEntries(extensions);
}

function describeCertificate(pem: string | Buffer) {
  const certificate = new X509Certificate(pem);
  return {
    subject: certificate.subject,
    issuer: certificate.issuer,
    names: certificate.subjectAltName?.split(', ').sort(),
    extensions: extensionsOf(certificate),
    key: describeKey(certificate.publicKey),
    days: Math.round((Date.parse(certificate.validTo) - Date.parse(certificate.validFrom)) / 86_400_000),
  };
}

function describePrivateKey(pem: string | Buffer) {
  return { format: String(pem).split('\n')[0], ...describeKey(createPrivateKey(pem)) };
}

function describeKubeconfig(text: string) {
  const { preferences: _empty, ...kubeconfig } = readYaml(text);
  return JSON.parse(JSON.stringify(kubeconfig), (key, value) => {
    if (!key.endsWith('-data')) return value;
    const pem = Buffer.from(value, 'base64');
    return key === 'client-key-data' ? describePrivateKey(pem) : describeCertificate(pem);
  });
}

const READERS = {
  crt: describeCertificate,
  key: describePrivateKey,
  pub: (pem: string) => describeKey(createPublicKey(pem)),
  conf: describeKubeconfig,
  yaml: (text: string) => text,
};

/** Every file under ROOT/etc/kubernetes: manifests as text, the rest without what is random. */
export function describeFiles(root: string) {
  const folder = join(root, 'etc/kubernetes');
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return Object.fromEntries(
    files.map(({ parentPath, name }) => {
      const path = join(parentPath, name);
      const content = READERS[name.split('.').at(-1)](readFileSync(path, 'utf8'));
      return [relative(folder, path), { mode: (statSync(path).mode & 0o777).toString(8), content }];
    }),
  );
}

/** `theirs` without the zero values that Go prints for unset fields, wherever `ours` does not have that field. */
export function withoutUnset(theirs, ours) {
  if (Array.isArray(theirs)) return theirs.map((item, index) => withoutUnset(item, ours?.[index]));
  if (typeof theirs !== 'object' || theirs === null) return theirs;
  const isZero = (value) =>
    !value || ['0', '0s', '{}'].includes(typeof value === 'string' ? value : JSON.stringify(value));
  return Object.fromEntries(
    Object.entries(theirs)
      .map(([key, value]) => [key, withoutUnset(value, ours?.[key])])
      .filter(([key, value]) => ours?.[key] !== undefined || !isZero(value)),
  );
}
