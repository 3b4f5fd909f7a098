// What a host says is not taken on trust: whoever has root on a worker node can make it say anything.
import type { Problem } from './problem.ts';
import { Failure } from './problem.ts';
import type { Member } from './records.ts';
import type { HostSpec, Node } from './spec.ts';

const isText = (value: unknown) => typeof value === 'string';
export const areTexts = (value: unknown): value is string[] => Array.isArray(value) && value.every(isText);

export const isReply = ({ changed }: { changed: unknown }) => areTexts(changed);

function isProblem(value: unknown): value is Problem {
  if (typeof value !== 'object' || value === null) return false;
  const { name, reason, remedy, host = '', evidence = [] }: Partial<Record<keyof Problem, unknown>> = value;
  return areTexts([name, reason, remedy, host]) && areTexts(evidence);
}

export function problemsIn(details: unknown): Problem[] | undefined {
  return Array.isArray(details) && details.every(isProblem) ? details : undefined;
}

/** It can park its own step, but neither blame another host nor end the operation, as `held` would. */
export function ownFailure(host: string, { kind, problems, changed }: Failure): Failure {
  const own = kind === 'transient' || kind === 'not-ready' ? kind : 'refused';
  return Object.assign(new Failure(own, ...problems.map((problem) => ({ ...problem, host }))), { changed });
}

/** Takes from a host's account of itself only what the file cannot know. Its address and role are the file's. */
export function asListed(spec: HostSpec, said: { node: Node; member: Member }): { node: Node; member: Member } {
  const { criSocket, arch, caCertDirs, systemdResolved } = said.node;
  const { machineId, productUuid, joined, hostKey } = said.member;
  const node = { ...spec, name: spec.name ?? said.node.name, criSocket, arch, caCertDirs, systemdResolved };
  const { address, name, role, queue } = node;
  const ssh = { host: spec.ssh.host, port: spec.ssh.port, user: spec.ssh.user };
  return { node, member: { address, name, machineId, productUuid, role, joined, ssh, hostKey, queue } };
}

/** A kubelet certificate is signed for a name, so no host may go by another's. */
export function assertOwnName({ address, name }: Node, known: Pick<Member, 'address' | 'name'>[]): void {
  const owner = known.find((other) => other.name === name && other.address !== address);
  if (!owner) return;
  throw new Failure('refused', {
    name: 'DuplicateName',
    host: address,
    reason: `It calls itself ${name}, which is the name of ${owner.address}.`,
    remedy: 'Give it a name of its own in the file. If nobody renamed it, treat the host as compromised.',
  });
}
