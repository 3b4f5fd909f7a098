// The commands that take a fleet's file.
import { matcherOf } from '../audit/filter.ts';
import type { FleetClient } from '../client/fleet/index.ts';
import type { Answer } from '../client/fleet/members.ts';
import { assertPlanned, changes, plansIn } from '../client/fleet/plan.ts';
import type { RolloutProgress } from '../cluster/fleet.ts';
import { count } from '../cluster/lists.ts';
import { type Command, isOpen } from '../cluster/operation.ts';
import { isPartial } from '../cluster/plan.ts';
import { refusal } from '../cluster/problem.ts';
import { listOf } from '../cluster/words.ts';
import { loadFile } from '../config/load.ts';
import { confirm } from './confirm.ts';
import { EXIT, EXIT_OF_STATE, exitOfHealth, Interrupted } from './exit.ts';
import type { Invocation, ProposalFlags } from './invocation.ts';
import { periodOf } from './period.ts';
import {
  failureLines,
  fleetCertificateLines,
  fleetPlanSections,
  fleetStatusLines,
  rolloutNews,
  rolloutOutcome,
  waveTitle,
} from './views/fleet.ts';
import { historyLines } from './views/history.ts';
import { planMarkdown } from './views/markdown.ts';
import { indented, type Line, paragraphs } from './views/text.ts';

type Flags = ProposalFlags &
  Partial<Record<'limit' | 'ignorePreflightErrors' | 'host' | 'kind' | 'actor' | 'outcome', string[]>> &
  Partial<Record<'since' | 'until', string>> &
  Partial<Record<'exitCode' | 'wait', boolean>>;

type FleetCommand = (call: Invocation, fleet: FleetClient, flags: Flags, args: string[]) => Promise<number>;

/** Gives whether every cluster answered. */
function report<T>(call: Invocation, kind: string, fleet: FleetClient, answers: Answer<T>[], lines: Line[]): boolean {
  call.output.result(kind, { fleet: fleet.name, clusters: answers }, lines);
  call.output.note(failureLines(answers));
  return answers.every((answer) => !('problems' in answer));
}

const valuesOf = <T>(answers: Answer<T>[]) =>
  answers.flatMap((answer) => ('problems' in answer ? [] : [{ name: answer.name, value: answer.value }]));

export const validate: FleetCommand = async (call, fleet, { ignorePreflightErrors = [] }) => {
  const { validateComponents } = await import('../config/offline.ts');
  const answers = await fleet.each(async ({ warnings, cluster }, { file }) => {
    call.output.warnOfFile(warnings);
    call.output.warn(validateComponents(await loadFile(file), ignorePreflightErrors));
    return { version: cluster.settings.version };
  });
  const whole = answers.every((answer) => !('problems' in answer));
  const title = `${fleet.path} is ${whole ? 'valid' : 'not valid'}: fleet ${fleet.name}, ${count(answers.length, 'cluster')}.`;
  const waves = fleet.waves.map(
    (wave) =>
      `${waveTitle(wave)}: ${listOf(answers.filter((each) => each.wave === wave.name).map(({ name }) => name))}`,
  );
  return report(call, 'FleetValidation', fleet, answers, [title, ...indented(waves)]) ? EXIT.done : EXIT.refused;
};

const looking = ({ members }: FleetClient) => [`Looking at ${count(members.length, 'cluster')}...`];

export const plan: FleetCommand = async (call, fleet, { limit, exitCode }) => {
  call.output.note(looking(fleet));
  const planned = await fleet.plan(limit);
  const sections = fleetPlanSections(planned);
  const lines = call.flags.output === 'markdown' ? [planMarkdown(sections, []).trimEnd()] : paragraphs(...sections);
  call.output.result('FleetPlan', planned, lines);
  const plans = plansIn(planned);
  call.output.note(failureLines(plans));
  if (plans.some(({ value }) => !value)) return exitCode ? EXIT.unknown : EXIT.refused;
  if (!exitCode || !plans.some(changes)) return EXIT.done;
  return plans.some(({ value }) => value && isPartial(value.plan)) ? EXIT.unknown : EXIT.changesRemain;
};

async function follow(
  call: Invocation,
  fleet: FleetClient,
  options: { waitForWindow?: boolean; onlyWatch?: boolean },
): Promise<number> {
  let last: RolloutProgress | undefined;
  const show = (progress: RolloutProgress) => {
    call.output.note(rolloutNews(last, progress, Date.now()));
    last = progress;
  };
  const rollout = await (await fleet.rollouts()).follow(show, { ...options, signal: call.signal });
  if (call.signal.aborted) throw new Interrupted();
  const exitCode = EXIT_OF_STATE[rollout.state];
  call.output.result('Rollout', { fleet: fleet.name, exitCode, rollout }, ['', ...rolloutOutcome(rollout, call.spell)]);
  return exitCode;
}

export const apply: FleetCommand = async (call, fleet, { limit, yes, detach, takeOver, reason, waitForWindow }) => {
  call.output.note(looking(fleet));
  const planned = await fleet.plan(limit);
  call.output.preview(paragraphs(...fleetPlanSections(planned)));
  assertPlanned(planned);
  const open = await fleet.current().then((latest) => (latest && isOpen(latest.state) ? latest : undefined));
  if (!plansIn(planned).some(changes)) {
    if (open) call.output.note([`Rollout ${open.id} is still open. \`${call.spell('status')}\` shows it.`]);
    call.output.document('Rollout', { fleet: fleet.name, exitCode: EXIT.done, rollout: null });
    return EXIT.done;
  }
  if (!yes) {
    if (open)
      call.output.note([
        '',
        `This ends rollout ${open.id} of ${open.actor}, which is ${open.state}. A soak that it owes still counts.`,
      ]);
    await confirm({ text: `Roll this out to fleet ${fleet.name}?` });
  }
  call.beginOperating();
  const superseded = await (
    await fleet.rollouts()
  ).start(planned, { reason, detach, takeOver, confirmation: yes ? 'flag' : 'prompt' });
  if (superseded) call.output.note([`This replaces rollout ${superseded}.`]);
  if (!detach) return follow(call, fleet, { waitForWindow });
  const rollout = await fleet.current();
  const line = `Rollout ${rollout?.id ?? ''} is with the workers. Wait for it with \`${call.spell('status', '--wait')}\`.`;
  call.output.result('Rollout', { fleet: fleet.name, exitCode: EXIT.done, rollout }, ['', line]);
  return EXIT.done;
};

export const status: FleetCommand = async (call, fleet, { wait, waitForWindow, exitCode }) => {
  call.operating = wait ?? false;
  if (wait) return follow(call, fleet, { waitForWindow, onlyWatch: true });
  const found = await fleet.status();
  call.output.result('FleetStatus', found, fleetStatusLines(found, call.spell, Date.now()));
  call.output.warn(found.warnings);
  const clusters = found.waves.flatMap((wave) => wave.clusters);
  return exitCode ? exitOfHealth([...clusters, { health: 'healthy', operation: found.rollout }]) : EXIT.done;
};

const steering =
  (command: Command['command']): FleetCommand =>
  async (call, fleet, { reason, waitForWindow }, clusters) => {
    call.beginOperating();
    await (await fleet.rollouts()).steer({ command, clusters, reason });
    return follow(call, fleet, { waitForWindow });
  };

export const [pause, resume, approve] = [steering('pause'), steering('resume'), steering('approve')];
export const [retry, skip, cancel] = [steering('retry'), steering('skip'), steering('cancel')];

export const backup: FleetCommand = async (call, fleet, { reason }) => {
  const { storeBackup } = await import('../activities/backup/stored.ts');
  const answers = await fleet.each((client) => storeBackup(client, client.deps.cache, { reason }));
  const taken = valuesOf(answers);
  call.output.warn(
    taken.flatMap(({ name, value }) => value.warnings.map((each) => ({ ...each, reason: `${name}: ${each.reason}` }))),
  );
  const lines = taken.map(({ value }) => `Wrote ${value.path}.`);
  return report(call, 'FleetBackup', fleet, answers, lines) ? EXIT.done : EXIT.failed;
};

export const checkCertificates: FleetCommand = async (call, fleet) => {
  const certificates = await import('../inspect/certificates.ts');
  const answers = await fleet.each((client) => certificates.checkCertificates(client));
  const checked = valuesOf(answers);
  const whole = report(
    call,
    'FleetCertificates',
    fleet,
    answers,
    fleetCertificateLines(checked.map(({ value }) => value)),
  );
  return whole && checked.every(({ value }) => value.ok) ? EXIT.done : EXIT.failed;
};

export const history: FleetCommand = async (call, fleet, flags, [id]) => {
  if (id !== undefined)
    throw refusal('Usage', 'One record is shown from its own cluster.', "Give that cluster's file with -f.");
  const { host: hosts, kind: kinds, actor: actors, outcome: outcomes } = flags;
  const filter = { ...periodOf(flags, Date.now()), hosts, kinds, actors, outcomes };
  matcherOf(filter);
  const answers = await fleet.each((client) => client.history(filter));
  const records = valuesOf(answers)
    .flatMap(({ name, value }) => value.map((record) => ({ ...record, cluster: name })))
    .sort((a, b) => b.startedAt - a.startedAt);
  return report(call, 'FleetHistory', fleet, answers, historyLines(records)) ? EXIT.done : EXIT.failed;
};
