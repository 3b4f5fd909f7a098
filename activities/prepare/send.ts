// Getting an artifact from the executor's machine to a host.
import { openProgram } from '../../access/artifacts/programs.ts';
import type { Content } from '../../access/host.ts';
import { STATE } from '../../cluster/paths.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import type { ProgramName } from '../../cluster/supply.ts';
import type { Attempt } from '../runtime/attempt.ts';

export const RELEASES = `${STATE}/releases`;
/** Archives wait here until they are unpacked or imported. */
export const INCOMING = `${RELEASES}/incoming`;

export function programFor(at: Attempt, { settings }: Site, node: Node, name: ProgramName) {
  return openProgram(at.locate(settings), name, node.arch, at.cache).catch((error: unknown) => {
    if (!(error instanceof Failure) || at.contact.queue === undefined) throw error;
    const what = name === 'kubelet' ? 'the kubelet' : name;
    const note = `A host worker gets ${what} by itself, so give a URL that the host can reach, or a path on the host.`;
    throw new Failure(error.kind, ...error.problems.map((each) => ({ ...each, remedy: `${each.remedy} ${note}` })));
  });
}

/** Nothing is sent if the host has it already. */
export async function send(at: Attempt, file: { path: string; mode: number }, content: Content): Promise<void> {
  if ((await at.host.digests([file.path])).get(file.path) !== content.sha256) await at.change.deliver(file, content);
}
