// A plan as the comment of a pull request. All that users or hosts wrote is in code blocks or escaped.
import { count } from '../../cluster/lists.ts';
import type { Problem } from '../../cluster/problem.ts';
import { problemLines } from './problem.ts';
import { type Line, oneLine, printed, reworded } from './text.ts';

/** GitHub takes 65,536 characters. */
const MOST_CHARACTERS = 60_000;
const UNFOLDED_LINES = 15;

const escaped = (text: string) =>
  oneLine(text).replace(/[^\p{L}\p{N} .,:()/-]/gu, (character) => `&#${character.codePointAt(0) ?? 0};`);

/** A diff's sign goes to the first column, where it is coloured. */
function block(lines: Line[]): string {
  const signed = (line: Line) => {
    const isEdit = typeof line !== 'string' && (line.tone === 'good' || line.tone === 'bad');
    return reworded(line, (text) =>
      isEdit && /^ *[-+]/.test(text) ? text.replace(/^( *)([-+])/, '$2$1 ') : text.replace(/^/gm, ' '),
    );
  };
  const text = printed(lines.map(signed));
  const fence = '`'.repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), 3));
  return `${fence}diff\n${text}${fence}\n`;
}

function folded(section: Line[]): string {
  if (section.length <= UNFOLDED_LINES) return block(section);
  const summary = `${escaped(printed(section.slice(0, 1)))} (${section.length} lines)`;
  return `<details><summary>${summary}</summary>\n\n${block(section)}\n</details>\n`;
}

/** The summary and the warnings come first. What would make it too long is left out, and counted. */
export function planMarkdown([head = [], ...sections]: Line[][], warnings: Problem[]): string {
  const parts = [`### ${escaped(printed(head.slice(0, 1)))}\n`, block([...(sections.at(-1) ?? []), ...head.slice(1)])];
  let [size, omitted] = [parts.join('').length, 0];
  for (const section of [problemLines('warning', warnings), ...sections.slice(0, -1)].filter(
    ({ length }) => length > 0,
  )) {
    const text = folded(section);
    if (size + text.length > MOST_CHARACTERS) omitted++;
    else {
      parts.push(text);
      size += text.length + 1;
    }
  }
  if (omitted > 0)
    parts.push(
      `**Too long for a comment, and left out: ${count(omitted, 'section')}.** Run \`slipway plan\` for all of it.\n`,
    );
  return parts.join('\n');
}
