import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import type { Command } from 'commander';
import { expect, test, vi } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { Commands } from '../../cli/command.ts';
import { run } from '../../cli/program.ts';
import { jsonSchema } from '../../config/json-schema.ts';
import { loadOffline, validateComponents } from '../../config/offline.ts';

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

const { add } = Commands.prototype;

/** From here on, commands are parsed and not run. */
function recordingRuns() {
  const ran = vi.fn(async () => 0);
  vi.spyOn(Commands.prototype, 'add').mockImplementation(function (definition) {
    return add.call(this, { ...definition, run: ran });
  });
  return ran;
}

test("every command's help has an example of that command, which its parser accepts", async () => {
  const ran = recordingRuns();
  const parse = (args: string[]) => run(args, new AbortController().signal);
  await parse(['validate']);
  const commands = descendants(vi.mocked(Commands.prototype.add).mock.contexts[0].program);
  expect(commands.map(pathOf)).toEqual(expect.arrayContaining(['slipway apply', 'slipway certs renew']));

  for (const command of commands) {
    const [, example = ''] = /Examples?:\n.*?(slipway (?:\\\n|.)*)/.exec(helpOf(command)) ?? [];
    expect.soft(`${example} `).toMatch(new RegExp(`^${pathOf(command)} `));
    ran.mockClear();
    expect.soft([example, await parse(argumentsOf(example)), ran.mock.calls.length]).toEqual([example, 0, 1]);
  }
});

const EXAMPLES = join(import.meta.dirname, '../../examples');

test.each(readdirSync(join(EXAMPLES, 'clusters')))('the example %s is valid, with no warning', async (name) => {
  const loaded = await loadOffline(join(EXAMPLES, 'clusters', name));
  expect([...loaded.warnings, ...validateComponents(loaded, [])]).toEqual([]);
  expect(loaded.settings.files).toHaveLength(2);
  const accepts = new Ajv({ strictTypes: false }).compile(jsonSchema());
  for (const path of [...loaded.layers, join(EXAMPLES, 'clusters', name)])
    for (const document of parseAllDocuments(readFileSync(path, 'utf8')))
      expect([path, accepts(document.toJS())]).toEqual([path, true]);
});

test("the example pipeline's commands are accepted", async () => {
  const ran = recordingRuns();
  const lines = readFileSync(join(EXAMPLES, 'pipeline.yaml'), 'utf8').match(/(?<=run: .*)slipway .*/g);
  for (const line of lines)
    expect([line, await run(argumentsOf(line), new AbortController().signal)]).toEqual([line, 0]);
  expect(ran).toHaveBeenCalledTimes(3);
});
