import { count, groupedBy, some } from '../../cluster/lists.ts';
import { OPERATIONS } from '../../cluster/operation.ts';
import { type Change, hasWork, type HostPlan, type Plan } from '../../cluster/plan.ts';
import { isTried } from '../../cluster/trial.ts';
import { minorOf } from '../../cluster/versions.ts';
import { moment } from '../../cluster/words.ts';
import { rolloutLines } from './rollout.ts';
import { hostTitle, indented, type Line, paragraphs, span, type Tone, toned } from './text.ts';

const ACTIONS: Record<HostPlan['action'], { mark: string; tone?: Tone; told: string; tally: string }> = {
  refused: { mark: '!', tone: 'bad', told: 'refused, for the reason below', tally: 'refused' },
  move: { mark: '>', tone: 'notice', told: 'move', tally: 'to move' },
  unreachable: { mark: '!', tone: 'bad', told: 'unreachable', tally: 'unreachable' },
  join: { mark: '+', tone: 'good', told: 'join', tally: 'to join' },
  change: { mark: '~', tone: 'notice', told: 'change', tally: 'to change' },
  hold: { mark: '=', told: 'held', tally: 'held' },
  excluded: { mark: '=', tone: 'faint', told: 'outside --limit', tally: 'outside --limit' },
  none: { mark: '=', tone: 'faint', told: 'no change', tally: 'unchanged' },
};
const DIFF_TONES: Record<string, Tone> = { '+': 'good', '-': 'bad', '@': 'faint' };

const FEW_HOSTS = 25;
const MOST_ROWS = 10;

const nameOf = ({ name, address }: HostPlan) => name ?? address;
/** What a host's component takes down with it. */
const ALONG: Record<string, string[]> = { etcd: ['kube-apiserver', 'kubelet'] };

function restartsOf(changes: Change[]): string[] {
  const named = changes.flatMap(({ restarts }) => restarts ?? []);
  return [...new Set([...named, ...named.flatMap((component) => ALONG[component] ?? [])])];
}

/** The words of a diff's edits, without the host's own name and address. */
function editsOf(diff: string, { address, name }: HostPlan): (string | null)[] {
  const edits = diff.split('\n').filter((line) => /^[-+]/.test(line));
  return edits
    .join('\n')
    .split(/([\s=,"/]|:\d+\b)/)
    .map((word) => (word === address || word === name ? null : word));
}

/** Among `many`, hosts whose changes differ only in their own name and address count as alike. */
function likenessOf(host: HostPlan, many: boolean): string {
  const { address, name, changes, ...rest } = host;
  const general = ({ what, diff, ...change }: Change) => [
    change,
    what !== `Node ${name}` && what,
    editsOf(diff ?? '', host),
  ];
  return JSON.stringify([rest, many ? changes.map(general) : changes]);
}

/** The same for the plans of clusters that differ only in their names, and in their hosts' names and addresses. */
export function likenessOfPlan({ create, from, upgrades, trial, changes, hosts, unfinished, unlisted }: Plan): string {
  return JSON.stringify([
    create,
    from,
    upgrades,
    trial,
    changes,
    unfinished,
    unlisted,
    hosts.map((host) => likenessOf(host, true)),
  ]);
}

/** `pools` are the names of the pools, in the order in which changes reach them. */
export const planLines = (plan: Plan, pools: string[]) => paragraphs(...planSections(plan, pools));

/** The first is its title, and the last its summary. */
export function planSections(plan: Plan, pools: string[]): Line[][] {
  const { cluster, create, from, upgrades, unfinished, unlisted, changes } = plan;
  const versions = [from, ...upgrades];
  const aim = create
    ? `create it with Kubernetes ${from}`
    : `${upgrades.length > 0 ? 'upgrade ' : ''}Kubernetes ${versions.join(' -> ')}`;
  const alike = groupedBy(plan.hosts, (host) => likenessOf(host, plan.hosts.length > FEW_HOSTS));
  const shown: Shown = new Map();
  return [
    [toned('strong', `Cluster ${cluster}: ${aim}`), ...scopeLines(plan)],
    unfinished ? [unfinishedLine(unfinished)] : [],
    ...(hasWork(plan) ? alike : alike.filter(([{ action }]) => action !== 'none')).map((hosts) =>
      hostLines(hosts, shown),
    ),
    changes.length > 0 ? [toned('notice', '~ The cluster as a whole'), ...indented(changeLines(changes), '    ')] : [],
    ...upgrades.map((to, index) => upgradeLines(plan, versions[index] ?? from, to, pools)),
    rolloutLines(plan),
    unlisted.length > 0
      ? [
          toned('notice', `In the cluster but not in the file: ${unlisted.map(hostTitle).join(', ')}`),
          '  They are left as they are. `slipway remove HOST` takes one out.',
        ]
      : [],
    summaryLines(plan),
  ];
}

function unfinishedLine({ operation, actor, kind = 'apply' }: NonNullable<Plan['unfinished']>): string {
  const title = OPERATIONS[kind];
  if (title === 'apply') return `Operation ${operation} of ${actor} did not end. Applying finishes it.`;
  return `Operation ${operation} (${title}) of ${actor} did not end. Applying would drop it unfinished: \`slipway retry\` or \`slipway ${title}\` finishes it.`;
}

function scopeLines({ options: { limit, phases, skipPhases, ignorePreflightErrors } }: Plan): Line[] {
  const scope = {
    'Only on': limit,
    'Only phases': phases,
    'Without phases': skipPhases,
    'Waived checks': ignorePreflightErrors,
  };
  return Object.entries(scope).flatMap(([title, items]) => (items.length > 0 ? `  ${title}: ${items.join(', ')}` : []));
}

/** The first host on which each edit has been shown. */
type Shown = Map<string, string>;

/** An edit that differs from an earlier host's only in the host's own name and address is not shown again. */
function abridged(host: HostPlan, shown: Shown): Change[] {
  return host.changes.map((change) => {
    if (change.diff === undefined) return change;
    const key = JSON.stringify([change.what, editsOf(change.diff, host)]);
    const first = shown.get(key);
    if (first !== undefined) return { ...change, reason: `${change.reason}, as on ${first}`, diff: undefined };
    shown.set(key, nameOf(host));
    return change;
  });
}

function hostLines(hosts: [HostPlan, ...HostPlan[]], shown: Shown): Line[] {
  const [{ action, role, pool, note, changes, drain, dropsMember }] = hosts;
  const { mark, tone, told } = ACTIONS[action];
  const titles = hosts.map(hostTitle);
  const many = hosts.length > 3;
  const kind = `${role}${pool ? `, pool ${pool}` : ''}`;
  const rows = Array.from({ length: Math.ceil(titles.length / 3) }, (_, row) => titles.slice(row * 3, row * 3 + 3));
  const more = titles.length - MOST_ROWS * 3;
  const listed = [
    ...rows.slice(0, MOST_ROWS).map((row) => row.join(', ')),
    ...(more > 0 ? [`and ${more} more, which --output json lists`] : []),
  ];
  const restarts = restartsOf(changes);
  const details = [
    ...(many && action !== 'none' && action !== 'excluded' ? listed : []),
    ...(note ? [note] : []),
    ...(action === 'unreachable' ? ['It is tried again, and parks if it still does not answer.'] : []),
    ...(dropsMember ? [toned('bad', `DROPS its former etcd member ${dropsMember}`)] : []),
    ...(drain ? [toned('notice', 'drained first: its pods are evicted')] : []),
    ...changeLines(abridged(hosts[0], shown)),
    ...(restarts.length > 0 ? [toned('notice', `restarts ${restarts.join(', ')}`)] : []),
  ];
  const who = many ? count(hosts.length, 'host') : titles.join(', ');
  return [toned(tone, `${mark} ${who} [${kind}]: ${told}`), ...indented(details, '    ')];
}

function changeLines(changes: Change[]): Line[] {
  return groupedBy(changes, ({ phase }) => phase).flatMap((group) => [
    toned('strong', group[0].phase),
    ...indented(group.flatMap(({ what, reason, diff }) => [`${what}: ${reason}`, ...indented(diffLines(diff))])),
  ]);
}

/** Without the header, which names the file once more. */
function diffLines(diff = ''): Line[] {
  const lines = diff === '' ? [] : diff.replace(/\n$/, '').split('\n');
  const firstHunk = Math.max(
    0,
    lines.findIndex((line) => line.startsWith('@@')),
  );
  return lines.slice(firstHunk).map((line) => toned(DIFF_TONES[line.charAt(0)], line));
}

function trialSteps({ trial }: Plan, from: string, to: string): string[] {
  if (!trial || !isTried(trial.lasts, from, to)) return [];
  const { lasts, begun } = trial;
  const end = lasts === 'approve' ? 'until `slipway approve`' : `for ${span(lasts * 1000)}`;
  return [
    begun?.to === to && begun.since !== undefined && !begun.rollingBack
      ? `Go on with the trial, which began at ${moment(begun.since)}`
      : `Trial: the API servers, controller managers and schedulers of ${to} emulate 1.${minorOf(from)}, one host at a time`,
    `Wait ${end}, during which \`slipway rollback\` loses no write; then check that the cluster is healthy`,
  ];
}

function upgradeLines(plan: Plan, from: string, to: string, pools: string[]): Line[] {
  const trial = trialSteps(plan, from, to);
  const taking = plan.hosts.filter(({ action }) => action !== 'hold' && action !== 'excluded');
  const controlPlane = taking
    .filter(({ role }) => role === 'control-plane')
    .map(nameOf)
    .join(', ');
  const drained = (group: HostPlan[]) =>
    minorOf(from) !== minorOf(to) && group.some(({ drain }) => drain) ? ', each drained first' : '';
  const workers = [undefined, ...pools].flatMap((name) => {
    const group = taking.filter(
      ({ role, pool, action }) => role === 'worker' && pool === name && (action !== 'join' || trial.length > 0),
    );
    const title = name === undefined ? 'workers' : `pool ${name}`;
    return group.length > 0 ? `Kubelets of ${title}${drained(group)}: ${some(group.map(nameOf), 8)}` : [];
  });
  const before = [
    `Stage the binaries and images of ${to}; nothing stops`,
    ...trial,
    'Check etcd and version skew, then take a verified etcd snapshot',
  ];
  const after = [
    `etcd and the control plane, one host at a time: ${controlPlane}`,
    `The cluster's configuration, then the control plane's kubelets, one host at a time${drained(taking.filter(({ role }) => role === 'control-plane'))}`,
    'The addons',
    ...workers,
  ];
  const numbered = (steps: string[], first: number) => steps.map((step, index) => `${first + index}. ${step}`);
  return [
    toned('strong', `Upgrade ${from} -> ${to}`),
    ...indented([
      ...numbered(before, 1),
      toned('bad', `-- POINT OF NO RETURN: from here, only a restore leads back to ${from} --`),
      ...numbered(after, before.length + 1),
    ]),
  ];
}

/** Last, because it is what stays on the screen above the question. */
function summaryLines(plan: Plan): Line[] {
  const { hosts, changes, upgrades } = plan;
  const tallies = Object.entries(ACTIONS).flatMap(([action, { tally }]) => {
    const amount = hosts.filter((host) => host.action === action).length;
    return amount > 0 ? `${count(amount, 'host')} ${tally}` : [];
  });
  if (!hasWork(plan)) return [toned('good', `Nothing to change: ${tallies.join(', ')}.`)];
  const risks = {
    'Restarts on': hosts.filter((host) => restartsOf(host.changes).length > 0),
    Drains: hosts.filter(({ drain }) => drain),
    'Drops the former etcd member of': hosts.filter(({ dropsMember }) => dropsMember),
  };
  const wide = changes.length > 0 ? [`${count(changes.length, 'change')} to the cluster as a whole`] : [];
  return [
    toned('strong', `Plan: ${[...tallies, ...wide].join(', ')}.`),
    ...Object.entries(risks).flatMap(([title, group]) =>
      group.length > 0 ? `  ${title} ${some(group.map(nameOf), 8)}.` : [],
    ),
    ...(upgrades.length > 0 ? ['  An upgrade cannot be undone past its point of no return.'] : []),
  ];
}
