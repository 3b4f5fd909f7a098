import type { Settings } from '../../cluster/spec.ts';
import { type ProgramName, releaseOfProgram } from '../../cluster/supply.ts';
import type { Content } from '../host.ts';
import { openArtifact } from './artifact.ts';
import { openBundle, titleOf } from './bundle.ts';
import { mismatch } from './cache.ts';

/** A verified program for a host, from the bundle if there is one. */
export async function openProgram(
  settings: Settings,
  name: ProgramName,
  arch: string,
  cache: string,
): Promise<Content & { version: string }> {
  const release = releaseOfProgram(settings, name);
  const { artifacts } = settings;
  if (artifacts?.bundle === undefined) {
    return { ...(await openArtifact(release, release.version, arch, cache, settings)), version: release.version };
  }
  // A bundle stays good when a later Slipway has other default versions.
  const asked = name === 'kubelet' ? settings.version : artifacts[name]?.version;
  const bundle = await openBundle(artifacts.bundle);
  const part = bundle.find({ kind: 'binary', name, version: asked, arch });
  const version = part.version ?? release.version;
  const given = release.checksums[`${version}/${arch}`] ?? part.sha256;
  if (given !== part.sha256) throw mismatch(`In ${artifacts.bundle}, ${titleOf(part)}`, part.sha256, given);
  return { ...(await bundle.open(part)), version };
}
