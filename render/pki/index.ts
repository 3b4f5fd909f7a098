import { parseDuration } from '../../cluster/duration.ts';
import type { Node, Settings } from '../../cluster/spec.ts';
import type { Endpoint, File } from '../output.ts';
import { authoritiesOf, leavesOf, pairFiles, serviceAccountFiles } from './certificates.ts';
import { encryptionFile, newEncryptionKey } from './encryption.ts';
import { KUBECONFIG_MODE, kubeconfigsOf, kubeconfigText, kubeletEntryOf } from './kubeconfigs.ts';
import { createAuthority, generateKey, issue, type Pair } from './x509.ts';

/** How long new certificates last, in seconds. */
export function validityOf({ kubeadm }: Settings): { authority: number; leaf: number } {
  const authority = parseDuration(kubeadm.caCertificateValidityPeriod);
  const leaf = parseDuration(kubeadm.certificateValidityPeriod);
  if (authority === undefined || leaf === undefined) throw new Error('A validity period is not a Go duration.');
  return { authority, leaf };
}

/** What `kubeadm init phase certs all` and `kubeconfig all` write, under new CAs that no cluster trusts. */
export async function renderPki(settings: Settings, node: Node, endpoint: Endpoint): Promise<File[]> {
  const { encryptionAlgorithm: algorithm, clusterName } = settings.kubeadm;
  const validity = validityOf(settings);

  const leafFiles = (authority: string, ca: Pair) =>
    leavesOf(settings, node, endpoint)
      .filter((leaf) => leaf.ca === authority)
      .map(async ({ name, identity }) =>
        pairFiles(settings, name, await issue(identity, algorithm, ca, validity.leaf)),
      );

  const kubeconfigFiles = (ca: Pair) =>
    [...kubeconfigsOf(node, endpoint), kubeletEntryOf(settings, node, endpoint)].map(
      async ({ path, server, identity }) => {
        const pair = await issue(identity, algorithm, ca, validity.leaf);
        const content = kubeconfigText({ clusterName, server, ca: ca.cert, user: identity.commonName, pair });
        return [{ path, content, mode: KUBECONFIG_MODE }];
      },
    );

  const files = await Promise.all([
    ...authoritiesOf(settings).map(async ({ name, commonName }) => {
      const ca = await createAuthority(commonName, algorithm, validity.authority);
      const signed = await Promise.all([...leafFiles(name, ca), ...(name === 'ca' ? kubeconfigFiles(ca) : [])]);
      return [...pairFiles(settings, name, ca), ...signed.flat()];
    }),
    generateKey(algorithm).then((key) => serviceAccountFiles(settings, key)),
  ]);
  const encryption = settings.encryptSecrets
    ? [encryptionFile(settings, { key: newEncryptionKey(), writes: true })]
    : [];
  return [...files.flat(), ...encryption];
}
