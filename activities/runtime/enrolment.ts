// A host that was wiped while an operation was parked must not get the rest of that operation's work: without its
// record, those files would look like another's install, which Slipway never touches.
import { wiped } from '../../cluster/gates/ownership.ts';
import { HOST_RECORD } from '../../cluster/paths.ts';
import { type Attempt, readFile } from './attempt.ts';
import type { Name } from './contract.ts';

/** The activities that put Kubernetes' own files on a host. */
const INSTALLING: Name[] = [
  'createAuthorities',
  'importSuppliedCas',
  'createKeyring',
  'rotateKubelet',
  'restoreAuthorities',
  'requestAuthorities',
  'requestKubeletCertificate',
  'kubeletStart',
  'changeKubelet',
  'foundEtcd',
  'startMember',
  'etcd',
  'controlPlane',
  'repair',
  'network',
  'markJoined',
];

export async function assertEnrolled(at: Attempt, activity: Name): Promise<void> {
  if (INSTALLING.includes(activity) && (await readFile(at, HOST_RECORD)) === undefined) throw wiped(at.contact.address);
}
