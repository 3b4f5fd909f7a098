// The `--apiserver-extra-args` form: flags are separated by commas, and so are the parts of one flag's value.
import type { Argument } from '../cluster/spec.ts';
import { type Place, quoted } from './diagnostic.ts';

/** A flag's name is lower case, without "/" or ":". Feature gates and API groups never look like that. */
const FLAG = /^(?:--)?([a-z][a-z0-9.-]*)=(.*)$/s;
/** Their values are maps with lower-case keys, which do look like flags. */
const AMBIGUOUS = ['vmodule', 'emulated-version', 'min-compatibility-version', 'allow-metric-labels'];

/** A value in double quotes is taken whole. */
export function splitExtraArgs(text: string, place: Place): Argument[] {
  const args: Argument[] = [];
  let open: Argument | undefined;
  if (text.split('"').length % 2 === 0) place.error('A double quote is not closed.', 'Write name="a=1,b=2".');
  for (const piece of (text.match(/(?:"[^"]*"|[^,])+/g) ?? [])
    .map((piece) => piece.trim())
    .filter((piece) => piece !== '')) {
    const [, name, value = ''] = FLAG.exec(piece) ?? [];
    if (name !== undefined) {
      if (open && AMBIGUOUS.includes(open.name)) {
        place.error(
          `${quoted(name)} could be a flag or a part of ${open.name}.`,
          `Quote the value of ${open.name}, as in ${open.name}="a=1,b=2".`,
        );
      }
      const whole = /^"([^"]*)"$/.exec(value)?.[1];
      const argument = { name, value: whole ?? value };
      args.push(argument);
      open = whole === undefined && !/^(true|false)$/.test(value) ? argument : undefined;
    } else if (open && !piece.startsWith('--')) {
      open.value += `,${piece}`;
    } else {
      place.error(
        `${quoted(piece.replace(/=.*/s, ''))} is not a flag with a value.`,
        'Write name=value, such as profiling=false.',
      );
    }
  }
  return args;
}
