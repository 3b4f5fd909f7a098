import type { Problem } from '../../cluster/problem.ts';
import { atLeast } from '../../cluster/versions.ts';
import type { Kubernetes } from '../host.ts';

const SAMPLE = /^apiserver_requested_deprecated_apis\{(.*)\} 1$/gm;

/**
 * The APIs that clients have used and `targetVersion` no longer serves. Each API server counts only the requests
 * that it has had itself since it started, so ask them all.
 */
export async function removedApisInUse(api: Pick<Kubernetes, 'text'>, targetVersion: string): Promise<Problem[]> {
  const releases = new Map<string, string>();
  for (const [, labels = ''] of (await api.text('/metrics')).matchAll(SAMPLE)) {
    const label = (name: string) => new RegExp(`(?:^|,)${name}="([^"]*)"`).exec(labels)?.[1] ?? '';
    const release = label('removed_release');
    const apiVersion = [label('group'), label('version')].filter(Boolean).join('/');
    if (release && atLeast(targetVersion, release)) releases.set(`${label('resource')} in ${apiVersion}`, release);
  }
  return [...releases].map(([used, release]) => ({
    name: 'RemovedAPIs',
    reason: `A client has used ${used}, which Kubernetes ${release} no longer serves.`,
    remedy:
      'Move that client to a newer API version; the audit log marks its requests with k8s.io/removed-release. ' +
      'An API server forgets the use only when it restarts.',
  }));
}
