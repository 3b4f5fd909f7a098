// What is wrong, in a length that does not grow with the cluster.
import { count, fewOfEachKind, type Group, groupedBy, some } from '../../cluster/lists.ts';
import type { Finding } from '../../inspect/diagnosis/examination.ts';
import { detailLines } from './problem.ts';
import { hostTitle, indented, type Line, toned } from './text.ts';

const SYMPTOMS_SHOWN = 6;
const HOSTS_NAMED = 10;

export function findingParagraphs(findings: Finding[], hosts: { address: string; name?: string }[]): Line[][] {
  const byAddress = new Map(hosts.map((host) => [host.address, host]));
  const named = (items: { host?: string }[]) =>
    some(
      items.flatMap(({ host }) => (host === undefined ? [] : [hostTitle(byAddress.get(host) ?? { address: host })])),
      HOSTS_NAMED,
    );

  /** The same finding on several hosts is told once. */
  function paragraph(alike: Group<Finding>): Line[] {
    const [first] = alike;
    const symptoms = groupedBy(
      alike.flatMap((finding) => finding.symptoms),
      ({ reason }) => reason,
    ).map((group) => {
      const where = alike.length === 1 && group[0].host === first.host ? '' : named(group);
      return `symptom: ${where && `${where}: `}${group[0].reason}`;
    });
    const more =
      symptoms.length > SYMPTOMS_SHOWN ? [`and ${count(symptoms.length - SYMPTOMS_SHOWN, 'more symptom')}`] : [];
    const head = `${first.unknown ? 'unknown' : first.severity}: ${named(alike) || 'cluster'}: [${first.name}] ${first.reason}`;
    return [
      toned(first.severity === 'error' ? 'bad' : 'notice', head),
      ...detailLines(first),
      ...indented([...symptoms.slice(0, SYMPTOMS_SHOWN), ...more]),
    ];
  }

  const told = groupedBy(findings, ({ name, reason }) => `${name} ${reason}`);
  return fewOfEachKind(told, ([{ name }]) => name).map((causes) => {
    if (causes.length === 1) return paragraph(causes[0]);
    const [[{ name, severity, unknown }]] = causes;
    const rest = causes.flat();
    return [`${unknown ? 'unknown' : severity}: ${rest.length} more of [${name}], which -o json lists: ${named(rest)}`];
  });
}
