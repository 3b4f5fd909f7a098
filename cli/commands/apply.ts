import { resolve } from 'node:path';
import { Option } from 'commander';
import type { ClusterClient } from '../../client/cluster.ts';
import type { PlanOptions } from '../../cluster/intent.ts';
import { count } from '../../cluster/lists.ts';
import { hasWork, isPartial, type Plan, RefusedPlan } from '../../cluster/plan.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import { type Commands, listOption, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation, ProposalFlags } from '../invocation.ts';
import { carryOut, follow, leave, operate, proposalOptions, windowOption } from '../operate.ts';
import { documentText } from '../output.ts';
import { save, STANDARD_OUTPUT } from '../save.ts';
import { planMarkdown } from '../views/markdown.ts';
import { planSections } from '../views/plan.ts';
import { paragraphs } from '../views/text.ts';

type ScopeFlags = Partial<Record<'limit' | 'phase' | 'skipPhases' | 'ignorePreflightErrors', string[]>> & {
  caFrom?: string;
};
type PlanFlags = ScopeFlags & { exitCode?: boolean; out?: string };
type ApplyFlags = ScopeFlags & ProposalFlags & { plan?: string };

const scopeOptions = () => [
  listOption('--limit <hosts>', 'only these addresses, node names, pools and roles; of a fleet, clusters and waves'),
  listOption('--phase <phases>', 'only these phases, such as control-plane/apiserver'),
  listOption('--skip-phases <phases>', 'leave out these phases'),
  listOption('--ignore-preflight-errors <checks>', 'waive these checks, such as Swap, or all'),
  valueOption('--ca-from <folder>', 'create the cluster with your own CA: ca.crt and ca.key'),
];

function optionsOf({
  limit = [],
  phase = [],
  skipPhases = [],
  ignorePreflightErrors = [],
  caFrom,
}: ScopeFlags): PlanOptions {
  return { limit, phases: phase, skipPhases, ignorePreflightErrors, caFrom: caFrom && resolve(caFrom) };
}

const linesOf = (client: ClusterClient, plan: Plan) => paragraphs(...sectionsOf(client, plan));

const sectionsOf = ({ cluster }: ClusterClient, plan: Plan) =>
  planSections(
    plan,
    cluster.pools.map(({ name }) => name),
  );
const looking = ({ cluster }: ClusterClient) => [`Looking at ${count(cluster.hosts.length, 'host')}...`];

/** Shows what the plan has for the hosts that it does not refuse. */
function showingRefused<T>(call: Invocation, client: ClusterClient, proposing: Promise<T>): Promise<T> {
  return proposing.catch((error: unknown) => {
    if (error instanceof RefusedPlan) call.output.preview([...linesOf(client, error.plan), '']);
    throw error;
  });
}

async function showPlan(call: Invocation, flags: PlanFlags): Promise<number> {
  try {
    return await makePlan(call, flags);
  } catch (error) {
    const unseen =
      error instanceof Failure && (error.kind === 'transient' || error.problems.every(({ unknown }) => unknown));
    if (!flags.exitCode || !unseen) throw error;
    call.output.error(error, EXIT.unknown);
    return EXIT.unknown;
  }
}

async function makePlan(call: Invocation, flags: PlanFlags): Promise<number> {
  const client = await call.open();
  call.output.note(looking(client));
  const proposal = await showingRefused(call, client, client.proposeApply(optionsOf(flags), { readOnly: true }));
  const { plan, warnings } = proposal;
  if (flags.out !== undefined) {
    const { isPlan } = await import('../saved-plan.ts');
    const path = await save(flags.out, documentText('Plan', plan), { mode: 0o600, replaces: isPlan });
    if (flags.out !== STANDARD_OUTPUT)
      call.output.note([`Wrote ${path}. Run it with \`${call.spell('apply', '--plan', path)}\`.`]);
  }
  const sections = sectionsOf(client, plan);
  sections.at(-1)?.push(...proposal.summary);
  call.output.result(
    'Plan',
    plan,
    call.flags.output === 'markdown' ? [planMarkdown(sections, warnings).trimEnd()] : paragraphs(...sections),
  );
  call.output.warn(warnings);
  if (!flags.exitCode || !hasWork(plan)) return EXIT.done;
  return isPartial(plan) ? EXIT.unknown : EXIT.changesRemain;
}

async function apply(call: Invocation, flags: ApplyFlags): Promise<number> {
  const { assertFresh, readPlan } = await import('../saved-plan.ts');
  const saved = flags.plan === undefined ? undefined : await readPlan(flags.plan);
  const options = saved?.options ?? optionsOf(flags);
  const client = await call.open();
  if (saved && saved.cluster !== client.cluster.name) {
    const reason = `The saved plan is for cluster ${saved.cluster}, not ${client.cluster.name}.`;
    throw refusal('SavedPlan', reason, "Give that cluster's file with -f.");
  }

  const since = Date.now();
  const moot = new AbortController();
  const propose = () =>
    client.proposeApply(options, { takeOver: flags.takeOver, detach: flags.detach, signal: moot.signal });
  // The plan is begun while the server starts, and dropped if the server has this very request open.
  const resuming = client.resumeApply(options, { detach: flags.detach, reason: flags.reason });
  const early = client.startsServer ? propose() : undefined;
  early?.catch(() => undefined);
  if (!flags.detach) client.warmUp(options);
  const open = await resuming;
  if (open) {
    moot.abort();
    call.beginOperating();
    call.output.note([`Resuming operation ${open.id}.`]);
    if (flags.detach) return leave(call, client);
    return follow(call, client, { since, waitForWindow: flags.waitForWindow });
  }

  call.output.note(looking(client));
  const proposal = await showingRefused(call, client, early ?? propose());
  if (saved) assertFresh(saved, proposal.plan);
  const { plan } = proposal;
  if (!plan.adopts) call.output.preview(linesOf(client, plan));
  const question = {
    text: `${plan.adopts ? 'Adopt them into' : 'Apply this plan to'} cluster ${client.cluster.name}?`,
  };
  const exitCode = await carryOut(call, client, proposal, {
    ...flags,
    yes: flags.yes ?? saved !== undefined,
    question,
    confirmation: saved && 'saved-plan',
  });
  if (exitCode !== EXIT.done || !plan.adopts || !hasWork(plan)) return exitCode;
  call.output.note([`The file also asks for changes. \`${call.spell('apply')}\` now makes them.`]);
  return EXIT.changesRemain;
}

export function applyCommands(commands: Commands): void {
  commands.heading('Change the cluster');
  commands.add({
    usage: 'plan',
    summary: 'Show what apply would change, restart and drain',
    example: 'slipway plan --limit gpu --out plan.json',
    formats: ['markdown'],
    options: [
      new Option('--exit-code', 'exit 4 if there is anything to change, or 7 if not all could be looked at'),
      valueOption('--out <file>', 'save the plan, for apply --plan'),
      ...scopeOptions(),
    ],
    fleet: { run: 'plan', flags: ['exitCode', 'limit'] },
    run: showPlan,
  });
  commands.add({
    usage: 'apply',
    summary: 'Make the cluster match the file, or resume',
    example: 'slipway apply -f prod.yaml --yes',
    options: [
      ...proposalOptions(),
      valueOption('--plan <file>', 'run this saved plan without asking, or refuse if it is stale').conflicts(
        scopeOptions().map((option) => option.attributeName()),
      ),
      windowOption(),
      ...scopeOptions(),
    ],
    fleet: { run: 'apply', flags: ['yes', 'takeOver', 'detach', 'reason', 'waitForWindow', 'limit'] },
    run: apply,
  });
  commands.add<ProposalFlags>({
    usage: 'rollback',
    summary: 'End the trial of a new minor, and go back',
    example: 'slipway rollback --reason "the operator pods crash"',
    options: proposalOptions(),
    run: (call, flags) =>
      operate(call, { command: 'rollback' }, flags, (name) => ({ text: `Roll cluster ${name} back?` })),
  });
}
