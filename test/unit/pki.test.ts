import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { KUBELET_CLIENT_CERTIFICATE } from '../../cluster/paths.ts';
import { authorityPaths, clientIdentity, leavesOf } from '../../render/pki/certificates.ts';
import { renderPki } from '../../render/pki/index.ts';
import { kubeconfigText, kubeletKubeconfig, readKubeconfig } from '../../render/pki/kubeconfigs.ts';
import { createAuthority, expiryOf, flawIn, issue, publicKeyOf, sign } from '../../render/pki/x509.ts';

const folder = mkdtempSync(join(tmpdir(), 'slipway-pki-'));
afterAll(() => rmSync(folder, { recursive: true }));

const YEAR = 365 * 86_400;
const node = { name: 'cp-1', address: 'fd00::11', bindPort: 6443, role: 'control-plane' };
const endpoint = { host: 'api.example', port: 8443 };
const settingsOf = (version, featureGates = {}) => ({
  version,
  kubeadm: {
    clusterName: 'kubernetes',
    certificatesDir: '/etc/kubernetes/pki',
    encryptionAlgorithm: 'ECDSA-P256',
    certificateValidityPeriod: '24h',
    caCertificateValidityPeriod: '87600h',
    featureGates,
    networking: { serviceSubnet: 'fd10::/112,10.96.0.0/12', dnsDomain: 'corp' },
    apiServer: { certSANs: ['cp-1', 'FD00:0::11', '*.example'] },
    etcd: { local: { serverCertSANs: [], peerCertSANs: [] } },
  },
});

const identity = {
  commonName: 'a_b@ü',
  organizations: ['x', 'y'],
  dnsNames: ['a.example'],
  ips: ['10.0.0.1', '::1'],
  usages: ['server'],
};
const ca = await createAuthority('test', 'ECDSA-P256', YEAR);
const other = await createAuthority('test', 'ECDSA-P256', YEAR);
const pair = await issue(identity, 'ECDSA-P256', ca, YEAR);
const now = { validAt: Date.now() };

function opensslVerify(authority, cert) {
  writeFileSync(join(folder, 'trusted.crt'), authority);
  const args = ['verify', '-x509_strict', '-purpose', 'sslserver', '-CAfile', join(folder, 'trusted.crt')];
  return execFileSync('openssl', args, { input: cert, encoding: 'utf8' }).trim();
}

describe('certificates', () => {
  test.each(['RSA-2048', 'ECDSA-P256', 'ECDSA-P384'])('openssl accepts a chain of %s keys', async (algorithm) => {
    const authority = await createAuthority('test', algorithm, YEAR);
    const leaf = await issue(identity, algorithm, authority, YEAR);
    expect(opensslVerify(authority.cert, leaf.cert)).toBe('stdin: OK');
    expect(leaf.key).toContain(algorithm.startsWith('RSA') ? 'BEGIN RSA PRIVATE KEY' : 'BEGIN EC PRIVATE KEY');
    expect(flawIn(leaf, identity, authority.cert, { ...now, algorithm })).toBeUndefined();
  });

  test('a CA that another tool made, with its own name and key id, can sign', async () => {
    const args =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout k -out c -subj /C=DE/O=Co/CN=Root';
    execFileSync('openssl', [...args.split(' '), '-addext', 'keyUsage=keyCertSign'], { cwd: folder, stdio: 'pipe' });
    const [cert, key] = ['c', 'k'].map((name) => readFileSync(join(folder, name), 'utf8'));
    expect(opensslVerify(cert, (await issue(identity, 'ECDSA-P256', { cert, key }, 60)).cert)).toBe('stdin: OK');
  });

  test('a certificate starts five minutes early and may end after 2050', () => {
    const cert = sign(identity, publicKeyOf(pair.key), ca, 100 * YEAR);
    expect(expiryOf(cert) - Date.parse(new X509Certificate(cert).validFrom)).toBe((100 * YEAR + 300) * 1000);
  });

  test('any subject and addresses read back as they were asked for', () => {
    const text = fc.stringMatching(/^[\w:@,+=é\\ "-]{1,40}$/);
    const ips = fc.array(
      fc.oneof(
        fc.ipV4(),
        fc.ipV6().filter((ip) => !ip.includes('.')),
      ),
      { maxLength: 3 },
    );
    const identities = fc.record({ commonName: text, organizations: fc.array(text, { maxLength: 2 }), ips });
    const property = fc.property(identities, (fields) => {
      const wanted = { ...identity, ...fields };
      const cert = sign(wanted, publicKeyOf(pair.key), ca, YEAR);
      expect(flawIn({ cert, key: pair.key }, wanted, ca.cert, now)).toBeUndefined();
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test('nothing is signed with a mismatched CA or for a malformed address', () => {
    const key = publicKeyOf(pair.key);
    expect(() => sign(identity, key, { cert: ca.cert, key: other.key }, 60)).toThrow('does not belong');
    expect(() => sign({ ...identity, ips: ['10.1'] }, key, ca, 60)).toThrow('"10.1"');
  });

  test.each([
    ['certificate is unreadable', { pair: { ...pair, cert: pair.cert.slice(0, 200) } }],
    ['key is unreadable', { pair: { ...pair, key: '' } }],
    ['does not match', { pair: { ...pair, key: other.key } }],
    ['another CA', { ca: other.cert }],
    ['valid only until', { validAt: expiryOf(pair.cert) }],
    ['not valid before', { validAt: 0 }],
    ['key is not ECDSA-P384', { algorithm: 'ECDSA-P384' }],
    ['subject is', { identity: { organizations: ['x'] } }],
    ['usages are not', { identity: { usages: ['server', 'client'] } }],
    ['does not name b.example', { identity: { dnsNames: ['a.example', 'b.example'] } }],
    ['still names ::1', { identity: { ips: ['10.0.0.1'] } }],
  ])('a flaw is named: %s', (flaw, change) => {
    const wanted = { ...identity, ...change.identity };
    expect(flawIn(change.pair ?? pair, wanted, change.ca ?? ca.cert, { ...now, ...change })).toContain(flaw);
  });

  test('a CA bundle, CRLF, a combined file and other spellings of a name are no flaw', () => {
    const both = (pair.cert + pair.key).replaceAll('\n', '\r\n');
    const spelled = { ...identity, organizations: ['y', 'x'], dnsNames: ['A.Example'], ips: ['0::0:1', '10.0.0.1'] };
    expect(flawIn({ cert: both, key: both }, spelled, other.cert + ca.cert, now)).toBeUndefined();
  });
});

describe("kubeadm's tables", () => {
  test('the API server gets each name once, and a Service address of the first family only', () => {
    const [{ identity }] = leavesOf(settingsOf('1.34.3'), node, endpoint);
    expect(identity.ips).toEqual(['fd10::1', 'fd00::11']);
    expect(identity.dnsNames.join(' ')).toBe(
      '*.example api.example cp-1 kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.corp',
    );
  });

  test.each(Object.entries({ '1.34.9': 1, '1.35.4': 1, '1.35.5': 0, '1.36.0': 1, '1.36.1': 0, '1.37.0': 0 }))(
    'in %s the client certificate for kubelets has %i groups',
    (version, count) => {
      const leaf = leavesOf(settingsOf(version), node, endpoint).find(({ name }) => name.includes('kubelet'));
      expect(leaf.identity.organizations).toHaveLength(count);
    },
  );

  const [own, shared] = ['https://[fd00::11]:6443', 'https://api.example:8443'];
  test.each([
    ['1.32.3', undefined, 'control-plane', shared],
    ['1.32.3', true, 'control-plane', own],
    ['1.33.0', undefined, 'control-plane', own],
    ['1.34.3', false, 'control-plane', shared],
    ['1.35.0', false, 'control-plane', own],
    ['1.35.0', undefined, 'worker', shared],
  ])('in %s with local mode %s, a %s kubelet talks to %s', (version, gate, role, server) => {
    const settings = settingsOf(version, { ControlPlaneKubeletLocalMode: gate });
    const config = parse(kubeletKubeconfig(settings, { ...node, role }, endpoint, ca.cert).content);
    expect(config.clusters[0].cluster.server).toBe(server);
    expect(config.users[0].user['client-key']).toBe(KUBELET_CLIENT_CERTIFICATE);
  });

  test('the rendered PKI is whole, chains to its CAs and keeps keys private', async () => {
    const settings = settingsOf('1.34.3');
    const files = await renderPki(settings, node, endpoint);
    const read = (name) => files.find(({ path }) => path === `/etc/kubernetes/${name}`).content;
    const options = { validAt: Date.now(), algorithm: 'ECDSA-P256' };
    expect(new Set(files.map(({ path }) => path)).size).toBe(27);
    expect(files.map(({ path }) => path)).toEqual(expect.arrayContaining(authorityPaths({ settings })));
    expect(files.filter(({ path, mode }) => mode !== (path.endsWith('.crt') ? 0o644 : 0o600))).toEqual([]);
    for (const { name, ca, identity } of leavesOf(settings, node, endpoint)) {
      const leaf = { cert: read(`pki/${name}.crt`), key: read(`pki/${name}.key`) };
      expect(flawIn(leaf, identity, read(`pki/${ca}.crt`), options)).toBeUndefined();
    }
    const admin = clientIdentity('kubernetes-admin', 'kubeadm:cluster-admins');
    expect(flawIn(readKubeconfig(read('admin.conf')).pair, admin, read('pki/ca.crt'), options)).toBeUndefined();
  });
});

describe('kubeconfigs', () => {
  const server = 'https://[::1]:6443';

  test('any cluster and user name survives, also for a YAML 1.1 reader', () => {
    const names = fc.oneof(fc.string({ minLength: 1 }), fc.constantFrom('on', 'no', '012', 'null'));
    const property = fc.property(names, names, (clusterName, user) => {
      const text = kubeconfigText({ clusterName, server, ca: ca.cert, user, pair });
      expect(readKubeconfig(text)).toEqual({ server, ca: ca.cert, pair });
      expect(parse(text, { version: '1.1' }).clusters[0].name).toBe(clusterName);
    });
    fc.assert(property, { seed: 1 });
  });

  test('text without embedded credentials reads as nothing', () => {
    const linked = kubeletKubeconfig(settingsOf('1.34.3'), node, endpoint, ca.cert).content;
    expect(['', '{', 'a: b', linked].map(readKubeconfig)).toEqual([undefined, undefined, undefined, undefined]);
  });
});
