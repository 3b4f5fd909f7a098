// The files that Slipway, or kubeadm before it, writes in folders that users keep files of their own in.
import { COMPONENTS } from '../cluster/spec.ts';
import { RESTORE_MANIFEST } from './etcd-restore.ts';
import { keyringPath, signerPath } from './pki/certificates.ts';
import { credentialFiles } from './reserved-paths.ts';
import { manifestPath } from './static-pods.ts';

/** Without the key to Secrets, which is Slipway's only if it has Slipway's shape. */
export function ownFiles(certificatesDir: string): string[] {
  return [
    ...COMPONENTS.map(manifestPath),
    RESTORE_MANIFEST,
    ...credentialFiles(certificatesDir),
    keyringPath(certificatesDir),
    signerPath(certificatesDir),
  ];
}
