import { groupedBy, some } from '../../cluster/lists.ts';
import type { Problem } from '../../cluster/problem.ts';
import { indented, type Line, toned } from './text.ts';

export function detailLines({ evidence = [], remedy }: Problem): Line[] {
  const quoted = evidence.flatMap((text) => text.trimEnd().split('\n')).map((text) => `| ${text}`);
  return indented([...quoted, ...(remedy ? [`fix: ${remedy}`] : [])]);
}

/** The same problem on several hosts is told once. */
export function problemLines(level: 'error' | 'warning', problems: Problem[]): Line[] {
  const alike = groupedBy(problems, ({ name, reason, remedy, evidence }) =>
    JSON.stringify([name, reason, remedy, evidence]),
  );
  return alike.flatMap((group) => {
    const [first] = group;
    const hosts = [...new Set(group.flatMap(({ host }) => host ?? []))];
    const where = hosts.length > 0 ? `${some(hosts, 10)}: ` : '';
    const tone = level === 'error' ? 'bad' : 'notice';
    return [toned(tone, `${level}: ${where}[${first.name}] ${first.reason}`), ...detailLines(first)];
  });
}
