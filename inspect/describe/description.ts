// What is said of one object, and how it reads as text. Labels are kubectl's wherever it gives the same fact.
import { withoutCredentials } from '../../cluster/log-text.ts';

/** Every string is one line with no control character, so it is safe on a screen in any output format. */
export interface Fact {
  label: string;
  values: string[];
  facts?: Fact[];
}

export interface Occurrence {
  type: string;
  reason: string;
  /** When it was last seen. */
  at: number;
  count: number;
  from: string;
  message: string;
}

export interface Description {
  kind: string;
  name: string;
  namespace?: string;
  facts: Fact[];
  /** Oldest first. */
  events: Occurrence[];
}

export const NONE = '<none>';
const LONGEST_VALUE = 1000;
/** A description must fit in a Temporal payload. */
const MOST_VALUES = 250;

/** Whoever can write an object must not steer the reader's terminal, or pass a value off as a line of its own. */
export function harmless(text: string): string {
  const line = withoutCredentials(text.slice(0, 2 * LONGEST_VALUE))
    .replace(/\s+/g, ' ')
    .replace(/[\p{Cc}\p{Bidi_Control}]/gu, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .trim();
  return line.length > LONGEST_VALUE ? `${line.slice(0, LONGEST_VALUE)}...` : line;
}

type Value = string | number | boolean;

/** A fact, or none if there is no value. An empty list reads `<none>`. */
export function fact(label: string, value: Value | string[] | undefined | null, ...inner: Fact[][]): Fact[] {
  if (value === undefined || value === null || value === '') return [];
  const all = Array.isArray(value) ? value : [String(value)];
  const values = all.slice(0, MOST_VALUES).map(harmless);
  if (all.length > MOST_VALUES) values.push(`and ${all.length - MOST_VALUES} more`);
  const facts = inner.flat();
  return [{ label: harmless(label), values: all.length > 0 ? values : [NONE], ...(facts.length > 0 && { facts }) }];
}

/** A heading over other facts, or none if there are none. */
export function section(label: string, ...inner: Fact[][]): Fact[] {
  const facts = inner.flat();
  return facts.length > 0 ? [{ label: harmless(label), values: [], facts }] : [];
}

/** `45s`, `12m`, `5h`, `20d`. */
export function age(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const units = [[86_400, 'd'] as const, [3600, 'h'] as const, [60, 'm'] as const];
  const [size, unit] = units.find(([each]) => seconds >= 2 * each) ?? [1, 's'];
  return `${Math.floor(seconds / size)}${unit}`;
}

function factLines(facts: Fact[], indent: string): string[] {
  const width = Math.max(0, ...facts.map(({ label, values }) => (values.length > 0 ? label.length + 3 : 0)));
  return facts.flatMap(({ label, values: [first = '', ...more], facts: inner = [] }) => [
    `${indent}${`${label}:`.padEnd(width)}${first}`.trimEnd(),
    ...more.map((value) => `${indent}${' '.repeat(width)}${value}`),
    ...factLines(inner, `${indent}  `),
  ]);
}

function eventLines(events: Occurrence[], now: number): string[] {
  const lines = events.map(({ type, reason, at, count, from, message }) => {
    const when = `${age(now - at)} ago${count > 1 ? ` (x${count})` : ''}`;
    return `  ${[type, reason, when, from, message].filter(Boolean).join('  ')}`;
  });
  return lines.length > 0 ? ['Events:', ...lines] : [`Events:  ${NONE}`];
}

export function descriptionLines({ facts, events }: Description, now: number): string[] {
  return [...factLines(facts, ''), ...eventLines(events, now)];
}

/** Facts that seldom explain why a drain or a join is stuck. */
const BACKGROUND = new Set([
  ...['Name', 'Namespace', 'Labels', 'Annotations', 'Created', 'Image', 'Ports', 'Requests', 'Limits', 'Started'],
  ...['Volumes', 'Tolerations', 'Node-Selectors', 'QoS Class', 'Capacity', 'Allocatable', 'Non-terminated Pods'],
  ...['Machine ID', 'System UUID', 'Boot ID', 'Operating System', 'Architecture'],
]);
export const EVIDENCE = { facts: 35, events: 5, width: 300 };

const essential = (facts: Fact[]): Fact[] =>
  facts.filter(({ label }) => !BACKGROUND.has(label)).map((each) => ({ ...each, facts: essential(each.facts ?? []) }));

/** The same description, short enough for a parked step and the audit trail. Its title is the command for all of it. */
export function evidenceLines({ kind, name, namespace, facts, events }: Description, now: number): string[] {
  const all = factLines(essential(facts), '');
  const cut = all.length > EVIDENCE.facts ? [`(${all.length - EVIDENCE.facts} more lines)`] : [];
  const body = [...all.slice(0, EVIDENCE.facts), ...cut, ...eventLines(events.slice(-EVIDENCE.events), now)];
  return [
    `slipway describe ${kind.toLowerCase()} ${harmless(name)}${namespace ? ` -n ${namespace}` : ''}`,
    ...body.map((line) => `  ${line}`.slice(0, EVIDENCE.width)),
  ];
}
