import { canonical } from '../../cluster/json.ts';
import { fewOfEachKind, type Group, groupedBy, some } from '../../cluster/lists.ts';
import type { Problem } from '../../cluster/problem.ts';
import { indented, type Line, toned } from './text.ts';

export function detailLines({ evidence = [], output = [], remedy }: Problem): Line[] {
  const quoted = [...evidence, ...output].flatMap((text) => text.trimEnd().split('\n')).map((text) => `| ${text}`);
  return indented([...quoted, ...(remedy ? [`fix: ${remedy}`] : [])]);
}

const wordsOf = ({ host: _, ...words }: Problem) => canonical(words);
const withoutAddress = ([first]: Group<Problem>) => wordsOf(first).replaceAll(first.host ?? '', '');

/** The same problem on several hosts is told once. One that differs only in each host's address is told a few times. */
export function problemLines(level: 'error' | 'warning', problems: Problem[]): Line[] {
  const tone = level === 'error' ? 'bad' : 'notice';
  return fewOfEachKind(groupedBy(problems, wordsOf), withoutAddress).flatMap((groups) => {
    const [[first]] = groups;
    const hosts = [...new Set(groups.flat().flatMap(({ host }) => host ?? []))];
    const head = `${level}: ${hosts.length > 0 ? `${some(hosts, 10)}: ` : ''}[${first.name}]`;
    if (groups.length > 1) return toned(tone, `${head} The same as above, each with its own address.`);
    return [toned(tone, `${head} ${first.reason}`), ...detailLines(first)];
  });
}
