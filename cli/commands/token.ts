import { Option } from 'commander';
import { addAbortSignal } from 'node:stream';
import { type Problem, refusal } from '../../cluster/problem.ts';
import { lackOf, NODE_GROUP, termsOf, type TokenRequest } from '../../cluster/tokens.ts';
import { moment } from '../../cluster/words.ts';
import { type Commands, listOption, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { reasonOption } from '../operate.ts';
import { problemLines } from '../views/problem.ts';
import { tokenLines } from '../views/tokens.ts';

const LONGEST_INPUT = 4096;
const library = () => import('../../client/tokens.ts');

/** `-` is standard input, which keeps the token out of the process list and the shell's history. */
async function tokenFrom(call: Invocation, argument: string): Promise<string> {
  if (argument !== '-') return argument;
  const typed = process.stdin.isTTY;
  if (typed) call.output.note(['Paste the token and press Enter.']);
  let text = '';
  for await (const chunk of addAbortSignal(call.signal, process.stdin).setEncoding('utf8')) {
    text += String(chunk);
    if (text.length > LONGEST_INPUT) throw refusal('Token', 'The input is too long.', 'Give the token alone.');
    if (typed) break;
  }
  return text;
}

const BUILTIN_NETWORK: Problem = {
  name: 'Network',
  reason: 'The builtin pod network covers only the hosts in the cluster file, so a node that kubeadm joins has none.',
  remedy: 'List the host in the file and run `slipway apply` instead, or use a pod network that runs as an addon.',
};

async function create(
  call: Invocation,
  flags: TokenRequest & { printJoinCommand?: true; reason?: string },
  [given]: string[],
): Promise<number> {
  const lack = lackOf(termsOf(flags, Date.now()));
  if (flags.printJoinCommand && lack) {
    throw refusal('Token', `This token ${lack}.`, 'Leave out --usages, or --print-join-command.');
  }
  const token = given === undefined ? undefined : await tokenFrom(call, given);
  const client = await call.open();
  const created = await (await library()).createToken(client, { ...flags, token });
  call.output.result('Token', created, [flags.printJoinCommand ? created.joinCommand : created.token]);
  if (flags.printJoinCommand && client.cluster.settings.network === 'builtin') call.output.warn([BUILTIN_NETWORK]);
  return EXIT.done;
}

async function remove(call: Invocation, { reason }: { reason?: string }, ids: string[]): Promise<number> {
  const outcome = await (await library()).deleteTokens(await call.open(), ids, { reason });
  const lines = outcome.deleted.map((id) => `bootstrap token "${id}" deleted`);
  call.output.result('TokensDeleted', outcome, lines);
  call.output.warn(outcome.warnings);
  const remedy = `\`${call.spell('token', 'list')}\` shows those that exist.`;
  const problems = outcome.unknown.map((id) => ({
    name: 'TokenUnknown',
    reason: `Token ${id} is unknown or expired.`,
    remedy,
  }));
  call.output.note(problemLines('error', problems));
  return problems.length > 0 ? EXIT.failed : EXIT.done;
}

async function verify(call: Invocation, _flags: unknown, [given = '-']: string[]): Promise<number> {
  const token = await tokenFrom(call, given);
  const outcome = await (await library()).verifyToken(await call.open(), token);
  const expiresAt = outcome.terms?.expiresAt;
  const until = expiresAt === undefined ? 'and never expires' : `until ${moment(expiresAt)}`;
  const lines = outcome.ok
    ? [`Token ${outcome.id} would let a node join, ${until}.`]
    : [`Token ${outcome.id} would not let a node join.`, ...problemLines('error', outcome.problems)];
  call.output.result('TokenVerification', outcome, lines);
  return outcome.ok ? EXIT.done : EXIT.failed;
}

export function tokenCommands(commands: Commands): void {
  const under = commands.parent(
    'token',
    'Manage the bootstrap tokens that `kubeadm join` uses',
    'slipway token create --print-join-command',
  );
  commands.add({
    under,
    usage: 'create [token]',
    summary: 'Create a token: a random one, or this one (- for standard input)',
    example: 'slipway token create --ttl 2h --print-join-command',
    options: [
      valueOption('--ttl <duration>', 'how long it is valid; 0 for ever (default: 24h)'),
      listOption('--usages <usages>', 'signing, authentication or both (default: both)'),
      listOption('--groups <groups>', `the groups it authenticates as (default: ${NODE_GROUP})`),
      valueOption('--description <text>', 'what it is for'),
      new Option('--print-join-command', 'print the whole `kubeadm join` command'),
      reasonOption(),
    ],
    run: create,
  });
  commands.add({
    under,
    usage: 'list',
    summary: "Show the cluster's tokens",
    example: 'slipway token list',
    async run(call) {
      const listing = await (await library()).listTokens(await call.open());
      call.output.result('Tokens', listing, tokenLines(listing.tokens, Date.now()));
      call.output.warn(listing.warnings);
      return EXIT.done;
    },
  });
  commands.add({
    under,
    usage: 'delete <id...>',
    summary: 'Delete tokens, given by id or whole',
    example: 'slipway token delete k3x9ab',
    options: [reasonOption()],
    run: remove,
  });
  commands.add({
    under,
    usage: 'generate',
    summary: 'Print a random token, without creating it',
    example: 'slipway token generate',
    file: false,
    async run(call) {
      const token = (await library()).generateToken();
      call.output.result('Token', { token }, [token]);
      return EXIT.done;
    },
  });
  commands.add({
    under,
    usage: 'verify [token]',
    summary: 'Say whether a token would let a node join; exit 1 if not',
    example: 'slipway token verify < token.txt',
    run: verify,
  });
}
