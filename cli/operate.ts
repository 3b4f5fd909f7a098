// From an intent to an exit code.
import { InvalidArgumentError, Option } from 'commander';
import type { ClusterClient } from '../client/cluster.ts';
import type { Proposal } from '../client/proposals.ts';
import { type Confirmation, LONGEST_REASON } from '../cluster/audit.ts';
import type { Intent } from '../cluster/intent.ts';
import type { Progress } from '../cluster/operation.ts';
import { valueOption } from './command.ts';
import { confirm, type Question } from './confirm.ts';
import { EXIT, EXIT_OF_STATE, Interrupted } from './exit.ts';
import type { Invocation, ProposalFlags } from './invocation.ts';
import { displayOf } from './progress.ts';
import { outcomeLines } from './views/outcome.ts';

export function reasonOption(): Option {
  const option = valueOption('--reason <text>', 'why, for the audit trail');
  const once = option.parseArg;
  return option.argParser((text, earlier: string | undefined) => {
    if (text.trim().length > LONGEST_REASON)
      throw new InvalidArgumentError(`The limit is ${LONGEST_REASON} characters.`);
    return once?.(text, earlier);
  });
}

export const windowOption = () =>
  new Option('--wait-for-window', 'stay until a change window opens, instead of exiting 6');

export const proposalOptions = () => [
  new Option('-y, --yes', 'do not ask for confirmation'),
  new Option('--take-over', 'displace the operation of an operator who is gone'),
  new Option('--detach', 'leave the operation to `slipway worker`, and exit').conflicts('waitForWindow'),
  reasonOption(),
];

export async function carryOut(
  call: Invocation,
  client: ClusterClient,
  proposal: Proposal,
  {
    yes,
    waitForWindow,
    detach,
    reason,
    question,
    confirmation = yes ? 'flag' : 'prompt',
  }: ProposalFlags & { question: Question; confirmation?: Confirmation },
): Promise<number> {
  call.output.preview(proposal.summary);
  call.output.warn(proposal.warnings);
  if (proposal.empty) {
    call.output.document('Operation', { cluster: client.cluster.name, exitCode: EXIT.done, operation: null });
    return EXIT.done;
  }
  if (!yes) {
    const open = await proposal.replaces();
    if (open) call.output.note(['', replacementLine(open)]);
    await confirm(question);
  }
  call.beginOperating();
  const since = Date.now();
  const { resumed, superseded } = await proposal.start({ reason, confirmation });
  if (superseded) call.output.note([`This replaces operation ${superseded}.`]);
  if (resumed) call.output.note(['Resuming the open operation.']);
  if (detach) return leave(call, client);
  return follow(call, client, { since: resumed ? since : 0, waitForWindow, warned: proposal.warnings });
}

/** All that a command which changes a cluster needs. `question` gets the cluster's name. */
export async function operate(
  call: Invocation,
  intent: Intent,
  flags: ProposalFlags,
  question: (cluster: string) => Question,
): Promise<number> {
  const client = await call.open();
  const proposal = await client.propose(intent, { takeOver: flags.takeOver, detach: flags.detach });
  return carryOut(call, client, proposal, { ...flags, question: question(client.cluster.name) });
}

function replacementLine({ id, kind, actor, state, waiting }: Progress): string {
  return `This ends operation ${id} (${kind}) of ${actor}, which is ${state}. ${waiting?.reason ?? ''}`.trim();
}

/** Says which operation the workers now have. */
export async function leave(call: Invocation, client: ClusterClient): Promise<number> {
  const operation = await client.current();
  call.output.result('Operation', { cluster: client.cluster.name, exitCode: EXIT.done, operation }, [
    '',
    `Operation ${operation?.id ?? ''} is with the workers. Wait for it with \`${call.spell('status', '--wait')}\`.`,
  ]);
  return EXIT.done;
}

interface Following {
  /** What happened before this time is not told again. */
  since: number;
  waitForWindow?: boolean;
  onlyWatch?: boolean;
  warned?: Progress['warnings'];
}

/** Shows the operation until it settles, then says how it stands. */
export async function follow(call: Invocation, client: ClusterClient, following: Following): Promise<number> {
  const { output, signal } = call;
  const { since, waitForWindow, onlyWatch, warned = [] } = following;
  const display = displayOf(process.stderr, since);
  signal.addEventListener('abort', display.stop);
  const onSilence = () => output.note(['Nothing is running the operation. Waiting up to two minutes for a worker...']);
  const operation = await client
    .follow(display.show, { signal, waitForWindow, onlyWatch, onSilence })
    .finally(display.stop);
  if (signal.aborted) throw new Interrupted();

  const exitCode = EXIT_OF_STATE[operation.state];
  const known = new Set(warned.map(({ host, reason }) => `${host} ${reason}`));
  output.warn(operation.warnings.filter(({ host, reason }) => !known.has(`${host} ${reason}`)));
  const fields = { cluster: client.cluster.name, exitCode, operation };
  const lines = ['', ...outcomeLines(operation, call.spell)];
  if (['parked', 'failed', 'refused', 'held'].includes(operation.state)) {
    output.note(lines);
    output.document('Operation', fields);
  } else output.result('Operation', fields, lines);
  return exitCode;
}
