// Completion scripts, written from the tree of commands. They start no program, so a Tab is answered at once.
import type { Command } from 'commander';
import { quote } from '../access/host/quote.ts';
import { ROTATED_KEYS } from '../cluster/rotation.ts';

export const SHELLS = ['bash', 'zsh', 'fish'] as const;

interface Word {
  name: string;
  help: string;
}

interface Flag {
  names: string[];
  help: string;
  /** Absent: it takes no value. Empty: file names are offered. */
  values?: readonly string[];
}

/** One command, with what may follow it. */
interface Level {
  /** Such as `slipway certs check`. */
  path: string;
  words: Word[];
  flags: Flag[];
}

/** By placeholder. Their parsers take any letter case, so commander does not hold these lists. */
const CHOICES: Record<string, readonly string[]> = {
  '--output <format>': ['text', 'json'],
  '<shell>': SHELLS,
  '<key>': [...ROTATED_KEYS, 'all'],
};

function levelsOf(command: Command, path = command.name()): Level[] {
  const help = command.createHelp();
  const below = help.visibleCommands(command);
  const [argument] = command.registeredArguments;
  const choices = argument ? (argument.argChoices ?? CHOICES[`<${argument.name()}>`] ?? []) : [];
  const words = [
    ...below.map((each) => ({ name: each.name(), help: each.description() })),
    ...choices.map((name) => ({ name, help: '' })),
  ];
  const flags = help.visibleOptions(command).map(({ short, long, flags, description, required, argChoices }) => ({
    names: [short, long].filter((name) => name !== undefined),
    help: description,
    values: required ? (argChoices ?? CHOICES[flags.replace(/^-\w, /, '')] ?? []) : undefined,
  }));
  return [{ path, words, flags }, ...below.flatMap((each) => levelsOf(each, `${path} ${each.name()}`))];
}

const lines = (indent: number, items: string[]) => items.map((item) => ' '.repeat(indent) + item).join('\n');
const flagWords = ({ flags }: Level) => flags.flatMap(({ names, help }) => names.map((name) => ({ name, help })));

/** The arms of a `case` on "$at $previous", for each flag that takes a value. */
function valueArms(levels: Level[], offer: (values: readonly string[]) => string): string[] {
  return levels.flatMap(({ path, flags }) =>
    flags.flatMap(({ names, values }) =>
      values ? [`${names.map((name) => quote(`${path} ${name}`)).join('|')}) ${offer(values)}; return ;;`] : [],
    ),
  );
}

const paths = (levels: Level[]) => levels.map(({ path }) => quote(path)).join('|');

/** bash splits `--flag=value` at the sign. With no reply, it offers file names. */
function bash(levels: Level[]): string {
  const names = (words: Word[]) => quote(words.map(({ name }) => name).join(' '));
  const offer = (list: string) => `COMPREPLY=($(compgen -W ${list} -- "$current"))`;
  const arms = levels.map(
    (each) => `${quote(each.path)}) words=${names(each.words)} flags=${names(flagWords(each))} ;;`,
  );
  return `_slipway() {
  local at=slipway word words flags current=\${COMP_WORDS[COMP_CWORD]} previous=\${COMP_WORDS[COMP_CWORD-1]}
  if [[ $current == = ]]; then current=; elif [[ $previous == = ]]; then previous=\${COMP_WORDS[COMP_CWORD-2]}; fi
  for word in "\${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case "$at $word" in ${paths(levels)}) at="$at $word" ;; esac
  done
  case "$at $previous" in
${lines(
  4,
  valueArms(levels, (values) => (values.length > 0 ? offer(quote(values.join(' '))) : 'COMPREPLY=()')),
)}
  esac
  case $at in
${lines(4, arms)}
  esac
  if [[ $current == -* ]]; then words=$flags; fi
  ${offer('"$words"')}
}
complete -o default -F _slipway slipway
`;
}

/** It works both when sourced and as a file on fpath. */
function zsh(levels: Level[]): string {
  const list = (words: Word[]) => words.map(({ name, help }) => quote(help ? `${name}:${help}` : name)).join(' ');
  const arms = levels.map(
    (each) => `${quote(each.path)}) below=(${list(each.words)}) flags=(${list(flagWords(each))}) ;;`,
  );
  return `#compdef slipway
_slipway() {
  local at=slipway word previous=$words[CURRENT-1]
  local -a below flags
  if [[ $PREFIX == --*=* ]]; then previous=\${PREFIX%%=*}; compset -P 1 '*='; fi
  for word in "\${(@)words[2,CURRENT-1]}"; do
    case "$at $word" in ${paths(levels)}) at="$at $word" ;; esac
  done
  case "$at $previous" in
${lines(
  4,
  valueArms(levels, (values) => (values.length > 0 ? `compadd -- ${values.map(quote).join(' ')}` : '_files')),
)}
  esac
  case $at in
${lines(4, arms)}
  esac
  if [[ $PREFIX == -* ]]; then _describe -o flag flags
  elif (( $#below )); then _describe command below
  else _files; fi
}
if [[ $funcstack[1] == _slipway ]]; then _slipway "$@"; else compdef _slipway slipway; fi
`;
}

function fish(levels: Level[]): string {
  const text = (word: string) => `'${word.replace(/['\\]/g, '\\$&')}'`;
  const rules = levels.flatMap(({ path, words, flags }) => {
    const rule = `complete -c slipway -n ${text(`__slipway_at "${path}"`)}`;
    return [
      ...words.map(({ name, help }) => `${rule} -f -a ${text(name)} -d ${text(help)}`),
      ...flags.map(({ names, help, values }) => {
        const spellings = names.map((name) => name.replace(/^--?/, (dashes) => (dashes === '-' ? '-s ' : '-l ')));
        const value = values ? [values.length > 0 ? `-x -a ${text(values.join(' '))}` : '-r'] : [];
        return [rule, ...spellings, ...value, '-d', text(help)].join(' ');
      }),
    ];
  });
  return `function __slipway_at
  set -l at slipway
  for word in (commandline -opc)[2..-1]
    contains -- "$at $word" ${levels.map(({ path }) => text(path)).join(' ')}; and set at "$at $word"
  end
  test "$at" = "$argv[1]"
end
complete -c slipway -e
${rules.join('\n')}
`;
}

export function completionScript(shell: (typeof SHELLS)[number], program: Command): string {
  return { bash, zsh, fish }[shell](levelsOf(program));
}
