// Preflight: the table of checks, and what --ignore-preflight-errors does to their findings.
import { type Facts, PROGRAMS } from '../facts.ts';
import { CONTAINERD_SOCKET } from '../preparation.ts';
import { Failure, type Problem } from '../problem.ts';
import type { HostSpec, Node } from '../spec.ts';
import { type Candidate, type Finding, findingsOf } from './preflight-check.ts';
import { DUPLICATE_CHECK_NAMES, IDENTITY_CHECKS, nodeNameOf, STRAY_MANIFEST } from './preflight-identity.ts';
import { NETWORK_CHECKS } from './preflight-network.ts';
import { PROBE_CHECKS, RUNTIME_VERSION, type Probes } from './preflight-probes.ts';
import { ARCHITECTURE, CGROUPS, isSupported, PRIVILEGES, RUNTIME, SYSTEM_CHECKS } from './preflight-system.ts';

export type { Candidate, Finding, Probes };
export { duplicateIdentities } from './preflight-identity.ts';

const CHECKS = [...SYSTEM_CHECKS, ...NETWORK_CHECKS, ...IDENTITY_CHECKS];

const ITEMS: Record<string, readonly string[]> = { 'Port-': ['<number>'], 'FileExisting-': PROGRAMS };

/** Every check's name. `Port-<number>` stands for one check a port. */
export const CHECK_NAMES: string[] = [...CHECKS, ...PROBE_CHECKS]
  .flatMap(({ name }) => (ITEMS[name] ?? ['']).map((item) => name + item))
  .concat(DUPLICATE_CHECK_NAMES);

/** Everything that is wrong with one host. */
export function judgeHost(candidate: Candidate, probes: Probes): Finding[] {
  const { address } = candidate.spec;
  if (!candidate.facts.root) return findingsOf(PRIVILEGES, address, candidate);
  const seen = { ...candidate, ...probes };
  return [...CHECKS, ...PROBE_CHECKS].flatMap((check) => findingsOf<Candidate & Probes>(check, address, seen));
}

/** What would keep a member's kubelet from starting at the version of `settings`, though it runs now. */
export function judgeUpgrade(
  member: Pick<Candidate, 'settings' | 'spec' | 'facts'> & Pick<Probes, 'runtime'>,
): Finding[] {
  return [CGROUPS, RUNTIME_VERSION].flatMap((check) => findingsOf<typeof member>(check, member.spec.address, member));
}

export function strayManifests(host: HostSpec, facts: Facts): Finding[] {
  return findingsOf(STRAY_MANIFEST, host.address, { facts });
}

/** Undefined when the host has no runtime and gets none, or has several and the file does not say which. */
export function criSocketOf(host: HostSpec, { criSockets }: Facts): string | undefined {
  if (host.criSocket !== undefined || criSockets.length > 1) return host.criSocket;
  return criSockets[0] ?? (host.prepare && CONTAINERD_SOCKET);
}

/** `fixedName` is the name that the host joined with, which no later change of host name or file alters. */
export function nodeOf(host: HostSpec, facts: Facts, fixedName?: string): Node {
  const { arch, caCertDirs, systemdResolved } = facts;
  const criSocket = criSocketOf(host, facts);
  if (criSocket === undefined || !isSupported(arch)) {
    const seen = { spec: host, facts };
    const findings = [ARCHITECTURE, RUNTIME].flatMap((check) => findingsOf(check, host.address, seen));
    throw new Failure('refused', ...waive(findings, []).errors);
  }
  return { ...host, name: fixedName ?? nodeNameOf(host, facts), criSocket, arch, caCertDirs, systemdResolved };
}

const folded = (name: string) => name.trim().toLowerCase();

/** A waived error becomes a warning, so that nothing found is ever hidden. */
export function waive(findings: Finding[], ignore: string[]): { errors: Problem[]; warnings: Problem[] } {
  const ignored = new Set(ignore.map(folded));
  const errors: Problem[] = [];
  const warnings: Problem[] = [];
  for (const { severity, waivable, ...problem } of findings) {
    const asked = ignored.has('all') || ignored.has(folded(problem.name));
    const withNote = (note: string) => ({ ...problem, remedy: `${problem.remedy} ${note}` });
    if (severity === 'warning' || (waivable && asked)) warnings.push(problem);
    else if (waivable) errors.push(withNote(`To go on anyway, pass --ignore-preflight-errors=${problem.name}`));
    else errors.push(asked ? withNote('This check cannot be waived.') : problem);
  }
  return { errors, warnings };
}

/** The entries that name no check, as they were written. */
export function unknownChecks(ignore: string[]): string[] {
  const known = new Set(['all', ...CHECK_NAMES.filter((name) => !name.includes('<')).map(folded)]);
  return ignore.filter((name) => !known.has(folded(name)) && !/^port-[1-9]\d{0,4}$/.test(folded(name)));
}
