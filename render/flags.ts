// How a component's default flags and the user's extraArgs become one command line.
import type { Argument } from '../cluster/spec.ts';
import { atLeast, minorOf } from '../cluster/versions.ts';

/** A flag whose value is undefined is left out. */
export type Flags = Record<string, string | undefined>;

/** The release of each minor from which kubeadm puts extraArgs after the defaults, instead of sorting them in. */
const APPENDS_FROM = ['1.32.12', '1.33.8', '1.34.4', '1.35.1'];

function appendsExtraArgs(version: string): boolean {
  const floor = APPENDS_FROM.find((release) => minorOf(release) === minorOf(version));
  return atLeast(version, floor ?? '1.36');
}

/** Go's order of strings, which no locale changes. */
export function byName(a: { name: string }, b: { name: string }): number {
  return a.name < b.name ? -1 : Number(a.name > b.name);
}

/**
 * Each flag is where that release of kubeadm puts it, since JSON patches address flags by index. Flags of one name
 * always keep the user's order: the first --service-account-issuer is the one that signs.
 */
export function commandLine(version: string, defaults: Flags, extraArgs: Argument[]): string[] {
  const kept = Object.entries(defaults)
    .flatMap(([name, value]) =>
      value === undefined || flagValue(extraArgs, name) !== undefined ? [] : { name, value },
    )
    .sort(byName);
  const all = [...kept, ...extraArgs];
  return (appendsExtraArgs(version) ? all : all.sort(byName)).map(({ name, value }) => `--${name}=${value}`);
}

/** The last one wins, as it does in the component. */
export function flagValue(args: Argument[], name: string): string | undefined {
  return args.findLast((argument) => argument.name === name)?.value;
}

/** Undefined unless each word is `--name=value`, or a bare `--name`, which means true. */
export function argumentsIn(words: unknown[]): Argument[] | undefined {
  const flags = words.flatMap((word) => {
    const [, name, value = 'true'] = (typeof word === 'string' && /^--([\w.-]+)(?:=(.*))?$/s.exec(word)) || [];
    return name === undefined ? [] : [{ name, value }];
  });
  return flags.length === words.length ? flags : undefined;
}
