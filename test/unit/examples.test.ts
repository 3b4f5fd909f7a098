import type { Command } from 'commander';
import { expect, test, vi } from 'vitest';
import { Commands } from '../../cli/command.ts';
import { run } from '../../cli/program.ts';

const descendants = (command: Command): Command[] => command.commands.flatMap((each) => [each, ...descendants(each)]);
const pathOf = (command: Command): string => (command.parent ? `${pathOf(command.parent)} ` : '') + command.name();

function helpOf(command: Command): string {
  let text = '';
  command.configureOutput({ writeOut: (part) => (text += part) }).outputHelp();
  return text;
}

/** As a shell would split them, up to a pipe or a redirection. */
function argumentsOf(line: string): string[] {
  const words = line.replaceAll('\\\n', ' ').match(/(?:'[^']*'|"[^"]*"|[^\s'"])+/g) ?? [];
  const end = words.findIndex((word) => /^[|<>&;#]/.test(word));
  return words.slice(1, end < 0 ? undefined : end).map((word) => word.replace(/'([^']*)'|"([^"]*)"/g, '$1$2'));
}

test("every command's help has an example of that command, which its parser accepts", async () => {
  const { add } = Commands.prototype;
  const spy = vi.spyOn(Commands.prototype, 'add');
  const ran = vi.fn(async () => 0);
  spy.mockImplementation(function (definition) {
    add.call(this, { ...definition, run: ran });
  });
  const parse = (args: string[]) => run(args, new AbortController().signal);
  await parse(['validate']);
  const commands = descendants(spy.mock.contexts[0].program);
  expect(commands.map(pathOf)).toEqual(expect.arrayContaining(['slipway apply', 'slipway certs renew']));

  for (const command of commands) {
    const [, example = ''] = /Examples?:\n.*?(slipway (?:\\\n|.)*)/.exec(helpOf(command)) ?? [];
    expect.soft(`${example} `).toMatch(new RegExp(`^${pathOf(command)} `));
    ran.mockClear();
    expect.soft([example, await parse(argumentsOf(example)), ran.mock.calls.length]).toEqual([example, 0, 1]);
  }
});
