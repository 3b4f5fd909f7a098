// What is wrong, in a length that does not grow with the cluster.
import type { Finding } from '../../cluster/diagnosis/examination.ts';
import { count, groupedBy, some } from '../../cluster/lists.ts';
import { detailLines } from './problem.ts';
import { hostTitle, indented, type Line, toned } from './text.ts';

/** Of one kind. It covers every host of a large control plane. */
const FINDINGS_SHOWN = 5;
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
  function paragraph(alike: [Finding, ...Finding[]]): Line[] {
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
    const head = `${first.severity}: ${named(alike) || 'cluster'}: [${first.name}] ${first.reason}`;
    return [
      toned(first.severity === 'error' ? 'bad' : 'notice', head),
      ...detailLines(first),
      ...indented([...symptoms.slice(0, SYMPTOMS_SHOWN), ...more]),
    ];
  }

  const told = groupedBy(findings, ({ name, reason }) => `${name} ${reason}`);
  const kinds = new Map(groupedBy(told, ([{ name }]) => name).map((kind) => [kind[0][0].name, kind]));
  return told.flatMap((alike) => {
    const [{ name, severity }] = alike;
    const kind: Finding[][] = kinds.get(name) ?? [];
    const place = kind.indexOf(alike);
    if (place !== FINDINGS_SHOWN) return place < FINDINGS_SHOWN ? [paragraph(alike)] : [];
    const rest = kind.slice(place).flat();
    return [[`${severity}: ${rest.length} more of [${name}], which -o json lists: ${named(rest)}`]];
  });
}
