// The kinds of value that several documents share.
import { z } from 'zod';
import { parseDuration } from '../cluster/duration.ts';
import { canonicalIp, isCidr, isIp, isIpv6, splitHostPort, subnetsOf } from '../cluster/net.ts';
import type { Taint } from '../cluster/spec.ts';
import { shapeFixes } from './conform.ts';
import { quoted } from './diagnostic.ts';

/** Trimmed text that `read` converts, or refuses by giving undefined. */
export function format<T>(what: string, fix: string, read: (text: string) => T | undefined, show = quoted) {
  return z.string().transform((text, context) => {
    const value = read(text.trim());
    if (value !== undefined) return value;
    context.addIssue({ code: 'custom', message: `${show(text)} is not ${what}.`, params: { fix } });
    return z.NEVER;
  });
}

/** Text that is used exactly as written, such as a map's key. */
export function exact(what: string, fix: string, accepts: (text: string) => boolean) {
  const error = ({ input }: { input: unknown }) => `${quoted(String(input))} is not ${what}.`;
  return z.string().refine(accepts, { error, params: { fix } });
}

export const matching = (what: string, fix: string, pattern: RegExp) =>
  format(what, fix, (text) => (pattern.test(text) ? text : undefined));

/** Checked for its form, never shown, and never kept. */
export const secret = (what: string, fix: string, pattern: RegExp) =>
  format(
    what,
    fix,
    (text) => pattern.test(text) || undefined,
    () => 'This',
  );

/** A map whose fields are all optional. */
export const section = <Shape extends z.core.$ZodShape>(shape: Shape) => z.strictObject(shape).partial();
export const mapOf = <Value extends z.ZodType>(value: Value) => z.record(z.string(), value);

export const text = z.string();
export const word = matching('one word', 'Write it without spaces.', /^[^\s\p{C}]+$/u);
export const flag = z.boolean();
export const integer = z.int();
export const count = z.int().min(0);
export const port = z.int().min(1).max(65535);

const DURATION_FIX = 'Give a number and a unit (s, m or h), such as 90s, 10m or 1h30m. A year is 8760h.';
export const duration = format('a duration', DURATION_FIX, (text) =>
  parseDuration(text) === undefined ? undefined : text,
);
export const seconds = format('a duration of a second or more', DURATION_FIX, (text) => {
  const value = parseDuration(text);
  return value !== undefined && value >= 1 ? value : undefined;
});

/** All-digit last labels are refused, so that a mistyped address is not taken for a name. */
export function isDnsName(text: string): boolean {
  const labels = text.split('.');
  const valid = labels.every((label) => /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(label));
  return valid && text.length <= 253 && !(labels.length > 1 && /^[\d.]+$/.test(text));
}

export const ip = format(
  'an IP address',
  'Write one such as 10.0.0.11 or fd00::11, without a port, mask or leading zeros.',
  (text) => {
    const bare = text.replace(/^\[(.*)]$/, '$1');
    return isIp(bare) ? canonicalIp(bare) : undefined;
  },
);

export const cidr = format('a subnet', 'Write one such as 10.244.0.0/16.', (text) => (isCidr(text) ? text : undefined));

export const subnets = format(
  'a subnet, or one of each IP family',
  'Write 10.244.0.0/16, or 10.244.0.0/16,fd00:10::/56 for dual stack.',
  (text) => {
    const list = subnetsOf(text);
    const families = new Set(list.map((subnet) => subnet.includes(':')));
    return list.length > 0 && list.every(isCidr) && families.size === list.length ? list.join(',') : undefined;
  },
);

export const endpoint = format(
  'a host with an optional port',
  'Write api.example.com:6443, 10.0.0.1:6443 or "[fd00::1]:6443", without https://.',
  (text) => {
    const { host, port = 1 } = splitHostPort(text);
    const valid = text.startsWith('[') ? isIpv6(host) : isIp(host) || isDnsName(host.toLowerCase());
    return valid && port >= 1 && port <= 65535 ? text : undefined;
  },
);

export const dnsName = format('a DNS name', 'Use letters, digits, "-" and ".".', (text) =>
  isDnsName(text.toLowerCase()) ? text.toLowerCase() : undefined,
);

/** Keeps its case, so that the change to lower case can be warned about. */
export const nodeName = format('a node name', 'Use letters, digits, "-" and ".".', (text) =>
  isDnsName(text.toLowerCase()) || (isIp(text) && !isIpv6(text)) ? text : undefined,
);

export const subjectAltName = format(
  'an IP address or DNS name',
  'Give one a list item, without a port or scheme.',
  (text) => (isIp(text) || isDnsName(text.toLowerCase().replace(/^\*\./, '')) ? text : undefined),
);

export const absolutePath = matching('an absolute path', 'Start it with "/".', /^\/\P{C}*$/u);
export const localPath = matching(
  'a path',
  'Give a path on this machine; a relative one starts at this file.',
  /^\P{C}+$/u,
);

export const criSocket = format(
  'the socket of a CRI runtime',
  'Write one such as unix:///run/containerd/containerd.sock. Kubernetes 1.24 removed dockershim.',
  (text) => {
    const path = /^(?:unix:\/\/)?(\/[^\s\p{C}]+)$/u.exec(text)?.[1];
    return path === undefined || path.endsWith('/dockershim.sock') ? undefined : `unix://${path}`;
  },
);

export const imagePullPolicy = z.enum(['Always', 'IfNotPresent', 'Never']);
export const preflightChecks = z.array(
  matching('the name of one check', 'Give one a list item, such as Swap.', /^[^\s,]+$/),
);

const NAME_RULE = 'up to 63 letters, digits, "-", "_" and ".", starting and ending with a letter or digit';
const isLabelValue = (text: string) => /^([a-z0-9]([\w.-]{0,61}[a-z0-9])?)?$/i.test(text);

function isLabelKey(text: string): boolean {
  const [, prefix, name = ''] = /^(?:([^/]*)\/)?([^/]+)$/.exec(text) ?? [];
  return name !== '' && isLabelValue(name) && (prefix === undefined || isDnsName(prefix));
}

const labelKey = exact(
  'a label or taint key',
  `Use ${NAME_RULE}, after an optional prefix such as example.com/.`,
  isLabelKey,
);
const labelValue = exact('a label or taint value', `Use ${NAME_RULE}.`, isLabelValue);
export const labels = z.record(labelKey, labelValue);

const effect = z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']);
export const taint = z.strictObject({ key: labelKey, value: labelValue.optional(), effect });

/** As `kubectl taint` takes it. */
export const taintText = format(
  'a taint',
  `Write key=value:Effect or key:Effect. The effects are ${effect.options.join(', ')}.`,
  (text): Taint | undefined => {
    const [, key, value, name] = /^([^=:]+)(?:=([^:]*))?:(\w+)$/.exec(text) ?? [];
    const known = effect.options.find((option) => option.toLowerCase() === name?.toLowerCase());
    return taint.safeParse({ key, ...(value ? { value } : {}), effect: known }).data;
  },
);

const argumentName = exact('the name of a flag', 'Write it without the leading dashes, and its value apart.', (text) =>
  /^[a-z0-9][\w.-]*$/i.test(text),
);
const argumentValue = z.string().refine((text) => !/[\0\n]/.test(text), {
  error: "A flag's value cannot hold a line break.",
  params: { fix: 'Put it on one line, or use >- instead of > or |.' },
});

/** Keeps the user's order, and a name that is given twice. */
export const argumentList = z.array(z.strictObject({ name: argumentName, value: argumentValue.default('') }));
shapeFixes.add(argumentList, { fix: 'In v1beta4 each flag is a list item: - {name: audit-log-maxage, value: "7"}.' });

const argumentRecord = z.record(argumentName, argumentValue);
shapeFixes.add(argumentRecord, { fix: 'In v1beta3 flags are a map (audit-log-maxage: "7"). For a list, use v1beta4.' });
/** Sorted by name, as kubeadm converts it. */
export const argumentMap = argumentRecord.transform((map) =>
  Object.entries(map)
    .map(([name, value]) => ({ name, value }))
    .sort((a, b) => (a.name < b.name ? -1 : 1)),
);
