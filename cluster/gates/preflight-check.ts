// What a preflight check is.
import type { Facts } from '../facts.ts';
import type { Problem } from '../problem.ts';
import type { HostSpec, Settings } from '../spec.ts';

export type Finding = Problem & { severity: 'error' | 'warning'; waivable: boolean };

/** One host, as it is and as it should become. */
export interface Candidate {
  settings: Settings;
  /** For a host that has joined, `name` must be the name it joined with. */
  spec: HostSpec;
  facts: Facts;
  /** Slipway has begun on this host for this cluster, so the ports, files and processes of Kubernetes are its own. */
  ours: boolean;
  /** The control-plane hosts, which may include this one. */
  peers: HostSpec[];
  /** The addresses of those whose firewall has yet to be opened. */
  firewalled?: string[];
  endpoint: { host: string; port: number };
}

export interface Fault {
  /** Goes on from the host's address: "has 1 CPU". */
  found: string;
  remedy: string;
  /** Completes a check's name that ends in a dash, as in `Port-6443`. */
  item?: string | number;
  warning?: boolean;
}

export interface Check<Input = Candidate> {
  name: string;
  /** Going on could destroy something, or cannot work. */
  neverWaived?: true;
  faults(input: Input): Fault[];
}

export function findingsOf<Input>(check: Check<Input>, host: string, input: Input): Finding[] {
  return check.faults(input).map(({ found, remedy, item = '', warning }) => ({
    name: `${check.name}${item}`,
    host,
    reason: `${host} ${found}.`,
    remedy,
    severity: warning ? 'warning' : 'error',
    waivable: !check.neverWaived,
  }));
}

export const when = (found: boolean, fault: Fault): Fault[] => (found ? [fault] : []);
