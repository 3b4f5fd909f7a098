// A control-plane host's leaf certificates and kubeconfigs, signed by its own copy of the CAs.
import type { FileState, FileToWrite } from '../../access/host.ts';
import { certificatesIn } from '../../cluster/rotation.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import {
  AUTHORITIES,
  type AuthorityName,
  keyringPath,
  type Leaf,
  leavesOf,
  pairFiles,
  pairPaths,
} from '../../render/pki/certificates.ts';
import { validityOf } from '../../render/pki/index.ts';
import { authorityIn, keyringIn } from '../../render/pki/keyring.ts';
import { KUBECONFIG_MODE, kubeconfigsOf, kubeconfigText, readKubeconfig } from '../../render/pki/kubeconfigs.ts';
import {
  flawIn,
  type Identity,
  intermediateIn,
  issue,
  issuedAt,
  type Pair,
  withNamesOf,
} from '../../render/pki/x509.ts';
import { adoptedState } from '../adoption/state.ts';
import { converge, type Difference, type Resource } from '../resources/converge.ts';
import { modeDifference } from '../resources/files.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';
import { authorityOf } from '../runtime/clients.ts';
import { rotatedKeys } from './keyring.ts';

const RENEW_AHEAD_SECONDS = 30 * 24 * 3600;

/** A key and its certificate, however they are laid out in files. */
interface Credential {
  /** The one that names it comes first. */
  paths: [string, ...string[]];
  ca: AuthorityName;
  /** Absent for a kubeconfig. */
  leaf?: string;
  identity: Identity;
  pairIn(found: ReadonlyMap<string, FileState>): Pair | undefined;
  filesOf(pair: Pair, caPem: string): FileToWrite[];
  /** Something other than the pair itself that is wrong. */
  flaw?(found: ReadonlyMap<string, FileState>, caPem: string): string | undefined;
}

/** `renewBefore` also replaces sound certificates issued before that time, so a repeated renewal changes nothing. */
function credentials(at: Attempt, site: Site, wanted: Credential[], renewBefore = 0): Resource {
  const { encryptionAlgorithm: algorithm } = site.settings.kubeadm;
  const seconds = validityOf(site.settings).leaf;
  const oldest = Math.floor(Math.min(renewBefore, Date.now()) / 1000) * 1000;
  const validAt = Date.now() + Math.min(RENEW_AHEAD_SECONDS, seconds / 10) * 1000;
  const { rotation } = site;
  const ring = keyringPath(site.settings.kubeadm.certificatesDir);
  const caPath = (name: AuthorityName) => pairPaths(site.settings, name).cert;

  function differenceOf(credential: Credential, found: ReadonlyMap<string, FileState>): Difference | undefined {
    const [what] = credential.paths;
    const pair = credential.pairIn(found);
    if (!pair) return { what, reason: found.has(what) ? 'unreadable or incomplete' : 'missing' };
    const keyring = rotation && keyringIn(found.get(ring)?.content, rotation);
    const rotated = keyring && authorityIn(keyring, rotation, credential.ca, credential.leaf)?.cert;
    const caPem = rotated ?? found.get(caPath(credential.ca))?.content ?? '';
    const reason =
      flawIn(pair, credential.identity, certificatesIn(rotated)[0] ?? caPem, { algorithm, validAt }) ??
      credential.flaw?.(found, caPem) ??
      (issuedAt(pair.cert) < oldest ? 'renewed' : undefined) ??
      credential
        .filesOf(pair, caPem)
        .map((file) => modeDifference(file, found.get(file.path) ?? file)?.reason)
        .find(Boolean);
    return reason === undefined ? undefined : { what, reason };
  }

  return {
    async check() {
      const paths = [...AUTHORITIES.map(({ name }) => caPath(name)), ...wanted.flatMap((each) => each.paths)];
      const found = await at.host.read(rotation ? [...paths, ring] : paths);
      const differences = wanted.flatMap((credential) => differenceOf(credential, found) ?? []);
      // kubeadm leaves it on its first host only, and advises moving it away from there.
      const spared = differences.find(({ what }) => what.endsWith('/super-admin.conf') && !found.has(what));
      return spared && (await adoptedState(at)) ? differences.filter((each) => each !== spared) : differences;
    },
    async apply(differences) {
      const due = wanted.filter(({ paths }) => differences.some(({ what }) => what === paths[0]));
      const authorities = new Map<string, Promise<Pair>>();
      const issued = due.map(async (each) => {
        const key = rotation ? each.paths[0] : each.ca;
        const reading = authorities.get(key) ?? authorityOf(at, site, each.ca, each.leaf);
        authorities.set(key, reading);
        const authority = await reading;
        const { cert, key: own } = await issue(each.identity, algorithm, authority, seconds);
        // So that a client which trusts the root of an intermediate CA accepts the server too.
        const chain = each.leaf === 'apiserver' ? intermediateIn(authority.cert) : '';
        return each.filesOf({ cert: cert + chain, key: own }, authority.cert);
      });
      await at.change.write((await Promise.all(issued)).flat());
    },
  };
}

export function leafCertificates(
  at: Attempt,
  site: Site,
  node: Node,
  renewBefore?: number,
  leaves = leavesOf(site.settings, node, site.endpoint, site.formerEndpoint),
): Resource {
  const wanted = leaves.map(({ name, ca, identity }): Credential => {
    const paths = pairPaths(site.settings, name);
    return {
      paths: [paths.cert, paths.key],
      ca,
      leaf: name,
      identity,
      pairIn(found) {
        const [cert, key] = [found.get(paths.cert)?.content, found.get(paths.key)?.content];
        return cert && key ? { cert, key } : undefined;
      },
      filesOf: (pair) => pairFiles(site.settings, name, pair),
    };
  });
  return credentials(at, site, wanted, renewBefore);
}

export function kubeconfigs(at: Attempt, site: Site, node: Node, renewBefore?: number): Resource {
  const { clusterName } = site.settings.kubeadm;
  const wanted = kubeconfigsOf(node, site.endpoint).map(({ path, server, identity }): Credential => {
    const read = (found: ReadonlyMap<string, FileState>) => readKubeconfig(found.get(path)?.content ?? '');
    return {
      paths: [path],
      ca: 'ca',
      identity,
      pairIn: (found) => read(found)?.pair,
      filesOf: (pair, ca) => [
        {
          path,
          content: kubeconfigText({ clusterName, server, ca, user: identity.commonName, pair }),
          mode: KUBECONFIG_MODE,
        },
      ],
      flaw(found, ca) {
        const config = read(found);
        if (config?.server !== server) return `its server is not ${server}`;
        return config.ca === ca ? undefined : 'it trusts another CA';
      },
    };
  });
  return credentials(at, site, wanted, renewBefore);
}

/** No certificate loses a name, such as one that an `apply` has so far brought to some hosts only. */
export function leavesKeepingNames(at: Attempt, site: Site, node: Node): Promise<Leaf[]> {
  return Promise.all(
    leavesOf(site.settings, node, site.endpoint, site.formerEndpoint).map(async (leaf) => {
      const present = await readFile(at, pairPaths(site.settings, leaf.name).cert);
      return { ...leaf, identity: withNamesOf(leaf.identity, present ?? '') };
    }),
  );
}

export async function certs(
  at: Attempt,
  site: Site,
  node: Node,
  renewBefore: number,
  keepNames = false,
): Promise<void> {
  const leaves = keepNames ? await leavesKeepingNames(at, site, node) : undefined;
  await converge(at, rotatedKeys(at, site), leafCertificates(at, site, node, renewBefore, leaves));
}

export function kubeconfig(at: Attempt, site: Site, node: Node, renewBefore: number): Promise<void> {
  return converge(at, kubeconfigs(at, site, node, renewBefore));
}
