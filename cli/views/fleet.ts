// A fleet's plan, its state and its rollout, in a number of lines that hardly grows with the fleet.
import type { FleetStatus } from '../../client/fleet/index.ts';
import type { Answer } from '../../client/fleet/members.ts';
import { changes, type FleetPlan, plansIn } from '../../client/fleet/plan.ts';
import { clustersIn, type RolloutProgress, type WavePolicy } from '../../cluster/fleet.ts';
import { count, groupedBy, some } from '../../cluster/lists.ts';
import { listOf, moment } from '../../cluster/words.ts';
import type { CertificateReport } from '../../inspect/certificates.ts';
import { HEALTH_TITLES, type Overview } from '../../inspect/overview.ts';
import { type Spell, STANDINGS } from './outcome.ts';
import { overviewLines, toneOfOverview } from './overview.ts';
import { likenessOfPlan, planSections } from './plan.ts';
import { problemLines } from './problem.ts';
import { columns, indented, type Line, paragraphs, span, toned } from './text.ts';

/** Up to this many clusters, each gets a row. */
const FEW = 25;
const MOST_TOLD = 10;

export function waveTitle({ name, parallel, soakSeconds, approve }: WavePolicy): string {
  const terms = [
    approve && 'after an approval',
    `${parallel} at a time`,
    soakSeconds > 0 && `then soaks ${span(soakSeconds * 1000)}`,
  ];
  return `Wave ${name} (${terms.filter(Boolean).join(', ')})`;
}

/** Clusters with the same fault are named together. */
export function failureLines(answers: Answer<unknown>[]): Line[] {
  const failed = answers.flatMap((answer) => ('problems' in answer ? [answer] : []));
  return groupedBy(failed, ({ problems }) => JSON.stringify(problems)).flatMap((alike) => [
    toned('bad', `${listOf(alike.map(({ name }) => name))}:`),
    ...indented(problemLines('error', alike[0].problems)),
  ]);
}

/** The first is its title, and the last its summary. */
export function fleetPlanSections(plan: FleetPlan): Line[][] {
  const all = plansIn(plan);
  const due = all.flatMap((each) => (each.value && changes(each) ? [each.value] : []));
  const alike = groupedBy(due, (each) => likenessOfPlan(each.plan)).flatMap(([first, ...others]) => {
    const [title = [], ...sections] = planSections(first.plan, first.pools);
    const same =
      others.length > 0
        ? [
            `  The same on ${count(others.length, 'other cluster')}: ${some(
              others.map((each) => each.plan.cluster),
              FEW,
            )}`,
          ]
        : [];
    return [[...title, ...same], ...sections];
  });
  const warnings = all.flatMap(
    ({ name, value }) => value?.plan.warnings.map((warning) => ({ cluster: name, warning })) ?? [],
  );
  const warned = groupedBy(warnings, ({ warning }) => warning.reason).flatMap((group) => {
    const { warning } = group[0];
    const clusters = listOf([...new Set(group.map(({ cluster }) => cluster))]);
    return problemLines('warning', [
      { ...warning, host: group.length > 1 ? undefined : warning.host, reason: `${clusters}: ${warning.reason}` },
    ]);
  });
  const waves = plan.waves.map((wave, index) => {
    const names = wave.clusters.filter(changes).map(({ name }) => name);
    return `${index + 1}. ${waveTitle(wave)}: ${names.length > 0 ? listOf(names) : 'no change'}`;
  });
  const unplanned = all.filter(({ value }) => !value).length;
  const tally = `${count(due.length, 'cluster')} to change, ${all.length - due.length - unplanned} unchanged${unplanned > 0 ? `, ${unplanned} not planned` : ''}`;
  return [
    [toned('strong', `Fleet ${plan.fleet}`)],
    ...alike,
    warned,
    [toned('strong', `Rollout: ${tally}.`), ...indented(waves)],
  ];
}

const tallyOf = (words: string[]) =>
  groupedBy(words, (word) => word)
    .map((group) => `${group.length} ${group[0]}`)
    .join(', ');

/** A line for each cluster whose state has changed, and for a wait that has begun. */
export function rolloutNews(before: RolloutProgress | undefined, now: RolloutProgress, time: number): Line[] {
  const known = new Map(before && clustersIn(before).map(({ name, state }) => [name, state]));
  const news = now.waves.flatMap(({ name: wave, clusters }) =>
    clusters
      .filter(({ name, state }) => (before ? known.get(name) !== state : state === 'running'))
      .map(({ name, state }) => `${name} (${wave}): ${state}`),
  );
  if (now.waiting && now.waiting.reason !== before?.waiting?.reason) news.push(`waiting: ${now.waiting.reason}`);
  return news.map((text) => `${moment(time)} ${text}`);
}

export function rolloutOutcome(rollout: RolloutProgress, spell: Spell): Line[] {
  const { id, actor, state, waiting, waves } = rollout;
  const [tone, standing] = STANDINGS[state];
  const parked = clustersIn(rollout).filter((turn) => turn.state === 'parked');
  const names = parked.slice(0, 5).map(({ name }) => name);
  const next = [
    ...(state === 'parked'
      ? [
          [spell('retry'), 'try again, once the cause is fixed'],
          [spell('skip', ...names), 'go on without'],
        ]
      : []),
    ...(waiting?.for === 'approval' ? [[spell('approve'), 'go on']] : []),
    ...(waiting?.for === 'resume' ? [[spell('resume'), 'go on']] : []),
    ...(waiting?.for === 'window'
      ? [[spell('resume', '--wait-for-window'), 'stay, and go on then; a worker does so by itself']]
      : []),
    ...(state === 'parked' || state === 'waiting' ? [[spell('cancel'), 'end the rollout here']] : []),
  ];
  const told = parked
    .slice(0, MOST_TOLD)
    .flatMap(({ name, problems }) => [
      toned('bad', `${name} is parked:`),
      ...indented(problemLines('error', problems)),
    ]);
  return paragraphs(
    [
      ...told,
      ...(parked.length > MOST_TOLD ? [`Also parked: ${listOf(parked.slice(MOST_TOLD).map(({ name }) => name))}`] : []),
    ],
    [
      toned(tone, `Rollout ${id} of ${actor} ${state === 'incomplete' ? 'ended with clusters skipped' : standing}.`),
      ...indented(waiting ? [waiting.reason] : []),
      ...indented(
        columns(waves.map((wave) => [wave.name, wave.state, tallyOf(wave.clusters.map((turn) => turn.state))])),
      ),
    ],
    next.length > 0
      ? ['Next:', ...indented(columns(next.map(([command = '', why = '']) => [command, `# ${why}`])))]
      : [],
  );
}

export function fleetStatusLines({ fleet, waves, rollout }: FleetStatus, spell: Spell, now: number): Line[] {
  const all = waves.flatMap(({ clusters }) => clusters);
  const rank = (overview: Overview) => ['bad', 'notice', undefined].indexOf(toneOfOverview(overview, now));
  const sorted = all.toSorted((a, b) => rank(a) - rank(b));
  const notable =
    all.length > FEW ? sorted.filter((each) => rank(each) < 2 || each.health !== 'healthy' || each.operation) : sorted;
  const shown = notable.slice(0, FEW);
  const summaries = waves.map(({ name, clusters }) => [
    name,
    tallyOf(clusters.map(({ health }) => HEALTH_TITLES[health])),
    tallyOf(clusters.flatMap(({ version }) => (version ? `at ${version}` : []))),
  ]);
  const rest = all.length - shown.length;
  return paragraphs(
    [toned('strong', `Fleet ${fleet}: ${count(all.length, 'cluster')}`), ...indented(columns(summaries))],
    shown.length > 0 ? overviewLines(shown, now) : [],
    rest > 0
      ? [
          `Not listed: ${count(rest, 'cluster')}${shown.length === notable.length ? ' with nothing to note' : ''}. -o json has all.`,
        ]
      : [],
    rollout ? rolloutOutcome(rollout, spell) : [],
  );
}

export function fleetCertificateLines(reports: CertificateReport[]): Line[] {
  const rows = reports.map(({ cluster, ok, hosts, checkedAt }) => {
    const all = hosts.flatMap(({ name, address, certificates }) =>
      certificates.map((each) => ({ ...each, host: name ?? address })),
    );
    const [first] = all.sort((a, b) => (a.expiresAt ?? 0) - (b.expiresAt ?? 0));
    const left = (first?.expiresAt ?? 0) - checkedAt;
    const unread = hosts.filter(({ problems }) => problems.length > 0).length;
    const cells = [
      cluster,
      first ? `${first.name} on ${first.host}` : '-',
      first?.fault?.toUpperCase() ?? (!first ? '-' : left > 0 ? span(left) : 'EXPIRED'),
      String(unread),
    ];
    return { ok, left, cells };
  });
  rows.sort((a, b) => Number(a.ok) - Number(b.ok) || a.left - b.left);
  return columns([['CLUSTER', 'FIRST TO EXPIRE', 'LEFT', 'HOSTS UNREAD'], ...rows.map(({ cells }) => cells)]).map(
    (text, index) => toned(index === 0 ? 'strong' : rows[index - 1]?.ok ? undefined : 'bad', text),
  );
}
