// The three files that a host worker runs from: Node, the Temporal SDK's native bridge and Slipway's program.
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { withoutCredentials } from '../../cluster/log-text.ts';
import { Failure, messageOf } from '../../cluster/problem.ts';
import type { RuntimeFile } from '../../render/host-worker.ts';
import { readNode } from './node.ts';
import { hostProgram } from './program.ts';

export interface HostRuntime {
  arch: string;
  build: string;
  files: (RuntimeFile & { content: Uint8Array })[];
}

/** By the `e_machine` of an ELF header. */
const MACHINES = new Map([
  [62, { arch: 'amd64', target: 'x86_64-unknown-linux-gnu' }],
  [183, { arch: 'arm64', target: 'aarch64-unknown-linux-gnu' }],
]);

export const NODE_REMEDY =
  'Give --node an official Linux release of Node 22 or later for the host: its `node` program, or the path or URL of its .tar.gz.';

function bridgePath(target: string): string {
  const sdk = createRequire(import.meta.url).resolve('@temporalio/worker');
  return join(dirname(createRequire(sdk).resolve('@temporalio/core-bridge')), 'releases', target, 'index.node');
}

/** `nodePath` decides the architecture. */
export async function hostRuntime(nodePath: string, cache: string): Promise<HostRuntime> {
  const refusal = (reason: string) => new Failure('refused', { name: 'NodeRuntime', reason, remedy: NODE_REMEDY });
  const node = await readNode(nodePath, cache).catch((error: unknown) => {
    throw refusal(`Cannot read ${withoutCredentials(nodePath)}: ${messageOf(error)}`);
  });
  const isElf = node.length > 20 && node.toString('latin1', 0, 4) === '\x7fELF';
  const machine = isElf ? MACHINES.get(node.readUInt16LE(18)) : undefined;
  if (!machine) throw refusal(`${nodePath} is not a Linux program for amd64 or arm64.`);
  const [bridge, { code, build }] = await Promise.all([readFile(bridgePath(machine.target)), hostProgram()]);
  const file = (name: RuntimeFile['name'], content: Uint8Array) => {
    return { name, content, sha256: createHash('sha256').update(content).digest('hex') };
  };
  return {
    arch: machine.arch,
    build,
    files: [file('node', node), file('bridge.node', bridge), file('worker.cjs', code)],
  };
}
