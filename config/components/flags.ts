// Flags that a component would exit over, or ignore.
import { parseDuration } from '../../cluster/duration.ts';
import { isOff, itemsOf } from '../../cluster/flag-values.ts';
import type { Argument, Component } from '../../cluster/spec.ts';
import { nearest } from '../suggest.ts';
import { acceptedBy, goneFrom, newestAsked, type Table } from './accepted.ts';
import { ETCD_GATES, laterLock, removedIn } from './later.ts';

/** `found` goes on from the component's name. */
export type Objection = [found: string, remedy: string];

export const objectIf = (holds: unknown, ...objection: Objection): Objection[] => (holds ? [objection] : []);

const BOOLEAN = /^(1|0|t|f|T|F|true|false|TRUE|FALSE|True|False)$/;

const TYPES: Record<string, [takes: (value: string) => boolean, wanted: string] | undefined> = {
  bool: [(value) => BOOLEAN.test(value), 'true or false'],
  int: [
    (value) => /^[-+]?(0[xX][\da-fA-F_]+|0[bBoO]?[0-7_]*|[1-9][\d_]*)$/.test(value),
    'a whole number, with no unit',
  ],
  float: [(value) => value.trim() !== '' && !Number.isNaN(Number(value)), 'a number'],
  duration: [(value) => parseDuration(value) !== undefined, 'a duration with its unit, such as 90s or 1h'],
};

/** For a minor that is newer than the table, only a name that is gone is known to be wrong. */
function unknownName(table: Table, minor: number, name: string, what: string): Objection[] {
  const release = removedIn(table, minor, name);
  if (release) return [[`has no ${what}${name}`, `Remove it: it is gone from ${release} on.`]];
  const known = acceptedBy(table, minor);
  if (known ? known.has(name) : !goneFrom(table).has(name)) return [];
  const guess = nearest(name, [...(known?.keys() ?? [])]);
  // etcd's help leaves some flags out, and its patch releases add others.
  if (table === 'etcd' && !guess) return [];
  const remedy = goneFrom(table).has(name)
    ? 'Remove it: other releases had it.'
    : guess
      ? `Did you mean ${guess}?`
      : 'Check its spelling, or remove it.';
  return [[`has no ${what}${name}`, remedy]];
}

/** A program has the gates of its own minor, and the locks of the one that it emulates. */
export function gateObjections(minor: number, gates: [name: string, value: string][], emulated = minor): Objection[] {
  return gates.flatMap(([name, value]) => {
    const unknown = unknownName('gates', minor, name, 'feature gate ');
    if (unknown.length > 0) return unknown;
    const locked =
      laterLock(emulated, name) ?? acceptedBy('gates', Math.min(emulated, newestAsked('gates')))?.get(name) ?? 'either';
    return [
      ...objectIf(!BOOLEAN.test(value), `takes true or false for the feature gate ${name}`, `Write ${name}=true.`),
      ...objectIf(locked === String(isOff(value)), `has the feature gate ${name} locked to ${locked}`, 'Remove it.'),
    ];
  });
}

function emulatedMinor(flags: Argument[]): number | undefined {
  const versions = flags.filter(({ name }) => name === 'emulated-version').flatMap(({ value }) => itemsOf(value));
  return versions.flatMap((version) => /^(?:kube=)?v?1\.(\d+)/.exec(version)?.[1] ?? []).map(Number)[0];
}

/** `minor` is etcd's own for etcd. No objection quotes a value, which may be a secret in the wrong place. */
export function flagObjections(component: Component | 'kubelet', minor: number, flags: Argument[]): Objection[] {
  const types = acceptedBy(component, minor) ?? (component === 'etcd' ? acceptedBy('etcd', 5) : undefined);
  return flags.flatMap(({ name: given, value }) => {
    const name = component === 'etcd' ? given : given.replaceAll('_', '-');
    const [takes, wanted = ''] = TYPES[types?.get(name) ?? ''] ?? [];
    const gates =
      component !== 'etcd' && name === 'feature-gates'
        ? itemsOf(value).map((item) => item.replace(/^kube:/, '').split('='))
        : [];
    const plugins = /^(enable|disable)-admission-plugins$/.test(name) ? itemsOf(value) : [];
    return [
      ...unknownName(component, minor, name, 'flag --'),
      ...objectIf(takes?.(value) === false, `cannot read the value of --${name}`, `Give it ${wanted}.`),
      ...gateObjections(
        minor,
        gates.map(([gate = '', on = '']) => [gate.trim(), on.trim()]),
        emulatedMinor(flags),
      ),
      ...plugins.flatMap((plugin) => unknownName('plugins', minor, plugin, 'admission plugin ')),
    ];
  });
}

/** 3.6 has an old and a new name for many settings, and exits if given both. Two of the new are among the defaults. */
export function etcdObjections(minor: number, flags: Argument[]): Objection[] {
  if (minor !== 6) return [];
  const has = (name: string, word = '') => flags.some((flag) => flag.name === name && flag.value.includes(word));
  return flags
    .filter(({ name }) => name.startsWith('experimental-'))
    .flatMap(({ name }) => {
      const gate = ETCD_GATES[name];
      const flag = gate ? 'feature-gates' : name.replace('experimental-', '');
      return objectIf(
        has(flag, gate),
        `takes no --${name} beside ${gate ? `the feature gate ${gate}` : `--${flag}`}`,
        `Remove it. From 3.6 the setting belongs in --${flag}.`,
      );
    });
}

const AUTHORIZERS = ['AlwaysAllow', 'AlwaysDeny', 'ABAC', 'Webhook', 'RBAC', 'Node'];

/** Flags of the API server that do not go together. `probed` is whether the kubelet asks it over HTTP. */
export function apiServerObjections(flags: Argument[], probed: boolean): Objection[] {
  const of = (name: string) => flags.findLast((flag) => flag.name === name)?.value;
  const all = (name: string) => flags.filter((flag) => flag.name === name).flatMap(({ value }) => itemsOf(value));
  const oidc = flags.some(({ name }) => name.startsWith('oidc-'));
  const backend = of('audit-log-path') ?? of('audit-webhook-config-file');
  const both = all('enable-admission-plugins').find((plugin) => all('disable-admission-plugins').includes(plugin));
  const modes = all('authorization-mode');
  return [
    ...objectIf(
      probed && isOff(of('anonymous-auth')),
      "would turn the kubelet's probes away with --anonymous-auth=false, and be restarted for ever",
      'Remove it. To close all but /livez and /readyz, use `anonymous` in an --authentication-config.',
    ),
    ...objectIf(
      backend && !of('audit-policy-file'),
      'would record no audit event without --audit-policy-file',
      'Give it a policy.',
    ),
    ...objectIf(
      !backend && of('audit-policy-file'),
      'would ignore --audit-policy-file, as it has nowhere to write',
      'Add --audit-log-path.',
    ),
    ...objectIf(
      oidc && of('authentication-config'),
      'takes no --oidc flag beside --authentication-config',
      'Move them into that file.',
    ),
    ...objectIf(
      oidc && !of('authentication-config') && !(of('oidc-issuer-url') && of('oidc-client-id')),
      'needs both --oidc-issuer-url and --oidc-client-id for OIDC',
      'Give both.',
    ),
    ...objectIf(
      of('oidc-issuer-url')?.startsWith('https://') === false,
      'takes only an https URL as --oidc-issuer-url',
      'Serve the issuer over TLS.',
    ),
    ...objectIf(
      modes.length > 0 && of('authorization-config'),
      'takes no --authorization-mode beside --authorization-config',
      'List the authorizers in that file.',
    ),
    ...objectIf(
      modes.some((mode) => !AUTHORIZERS.includes(mode)),
      'does not know an --authorization-mode',
      `Choose from ${AUTHORIZERS.join(', ')}.`,
    ),
    ...objectIf(
      modes.includes('Webhook') !== !!of('authorization-webhook-config-file'),
      'needs the Webhook authorizer and --authorization-webhook-config-file together',
      'Give both, or neither.',
    ),
    ...objectIf(both, `cannot both enable and disable ${both ?? ''}`, 'Name it in one list.'),
    ...objectIf(
      !/^\d+([-+]\d+)?$/.test(of('service-node-port-range') ?? '0'),
      'cannot read --service-node-port-range',
      'Write it as 30000-32767.',
    ),
  ];
}
