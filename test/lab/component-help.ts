// What the real components say that they accept. Each is stopped by `--help` or `--version` before it does anything.
import { join } from 'node:path';
import { attempt } from './process.ts';
import { etcdBin, kubernetesBin } from './tools.ts';

export const PROGRAMS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubelet'];

const TYPES: [RegExp, string][] = [
  [/^$/, 'bool'],
  [/^(u?int\d*|Level)$/, 'int'],
  [/^float\d*$/, 'float'],
  [/^duration$/, 'duration'],
];

/** With no network at all. */
export async function ask(program: string, version: string, ...args: string[]) {
  const path = join(await (program === 'etcd' ? etcdBin() : kubernetesBin(version)), program);
  const { code, stdout, stderr } = await attempt('unshare', ['--net', 'timeout', '30', path, ...args]);
  return { code, text: stdout + stderr };
}

export async function helpOf(program: string, version: string) {
  const { text } = await ask(program, version, '--help');
  const flags = [...text.matchAll(/^ {2}(?:-\w, | {4})--([\w-]+)(?: (\S+))?(?: {2}|$)/gm)].map(
    ([, name, type = '']) => [name, TYPES.find(([pattern]) => pattern.test(type))?.[1] ?? 'text'],
  );
  const plugins = /--enable-admission-plugins .*list of admission plugins: ([\w, ]+)\./.exec(text)?.[1];
  return {
    flags: new Map(flags as [string, string][]),
    gates: [...text.matchAll(/^\s+(?:kube:)?([A-Z]\w+)=true\|false/gm)].map(([, name]) => name),
    plugins: plugins?.split(', ') ?? [],
  };
}

/** Of a flag that the help leaves out, or gives no type for. Undefined if the program does not know it. */
export async function probeType(program: string, version: string, flag: string): Promise<string | undefined> {
  const answer = async (value: string) =>
    (await ask(program, version, `--${flag}=${value}`, '--version')).text.split('\n')[0];
  const takes = async (value: string) => !/invalid|parse error/.test(await answer(value));
  const first = await answer('x');
  if (/unknown flag|not defined/.test(first)) return undefined;
  if (!/invalid|parse error/.test(first)) return 'text';
  for (const [type, value] of Object.entries({ bool: 'true', duration: '1s', float: '1.5', int: '2' }))
    if (await takes(value)) return type;
  return 'text';
}
