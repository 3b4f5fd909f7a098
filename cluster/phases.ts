import { Failure } from './problem.ts';

/**
 * The phases that `--phase` and `--skip-phases` choose from. `vital` ones cannot be left out of a join or an upgrade.
 * A rollout changes a host's `control-plane` and then its `node`. `config` and `addon` are API objects, from before
 * and after the control plane's kubelets. `cluster` is other work on the cluster as a whole.
 */
const PHASES = {
  preflight: { scope: 'join', vital: false },
  files: { scope: 'node', vital: false },
  prepare: { scope: 'node', vital: false },
  endpoint: { scope: 'control-plane', vital: false },
  certs: { scope: 'control-plane', vital: true },
  kubeconfig: { scope: 'control-plane', vital: true },
  'etcd/local': { scope: 'control-plane', vital: true },
  'control-plane/apiserver': { scope: 'control-plane', vital: true },
  'control-plane/controller-manager': { scope: 'control-plane', vital: true },
  'control-plane/scheduler': { scope: 'control-plane', vital: true },
  'kubelet-start': { scope: 'node', vital: true },
  'upload-config': { scope: 'config', vital: true },
  'mark-control-plane': { scope: 'node', vital: false },
  'bootstrap-token': { scope: 'config', vital: false },
  'addon/coredns': { scope: 'addon', vital: false },
  'addon/kube-proxy': { scope: 'addon', vital: false },
  'addon/network': { scope: 'join', vital: true },
  'addon/custom': { scope: 'cluster', vital: false },
  'kubelet-serving': { scope: 'join', vital: false },
  encryption: { scope: 'cluster', vital: false },
} as const;

export type Phase = keyof typeof PHASES;

const isPhase = (name: string): name is Phase => name in PHASES;
export const ALL_PHASES = Object.keys(PHASES).filter(isPhase);

type Scope = (typeof PHASES)[Phase]['scope'];
export type PhaseIn<S extends Scope> = { [P in Phase]: (typeof PHASES)[P]['scope'] extends S ? P : never }[Phase];

export function phasesIn<S extends Scope>(...scopes: S[]): PhaseIn<S>[] {
  return ALL_PHASES.filter((phase): phase is PhaseIn<S> => scopes.some((scope) => scope === PHASES[phase].scope));
}

export const PHASE_OF_COMPONENT = {
  etcd: 'etcd/local',
  'kube-apiserver': 'control-plane/apiserver',
  'kube-controller-manager': 'control-plane/controller-manager',
  'kube-scheduler': 'control-plane/scheduler',
} as const satisfies Record<string, Phase>;

/** `control-plane` and `control-plane/all` both stand for its three parts. */
function phasesNamed(text: string): Phase[] {
  const name = text
    .trim()
    .toLowerCase()
    .replace(/\/all$/, '');
  return ALL_PHASES.filter((phase) => phase === name || phase.startsWith(`${name}/`));
}

/** The phases to leave out. The file's `skipPhases` may also name phases of kubeadm's that Slipway has no need of. */
export function skippedPhases(choice: { only: string[]; skip: string[]; skippedInFile: string[] }): Phase[] {
  const unknown = [...choice.only, ...choice.skip].filter((name) => phasesNamed(name).length === 0);
  if (unknown.length > 0) {
    throw new Failure('refused', {
      name: 'Phase',
      reason: `There is no phase ${unknown.map((name) => JSON.stringify(name)).join(', ')}.`,
      remedy: `Choose from ${ALL_PHASES.join(', ')}, or a group such as control-plane.`,
    });
  }
  const only = choice.only.length > 0 ? choice.only.flatMap(phasesNamed) : ALL_PHASES;
  const skip = [...choice.skip, ...choice.skippedInFile].flatMap(phasesNamed);
  return ALL_PHASES.filter((phase) => !only.includes(phase) || skip.includes(phase));
}

export function isVital(phase: Phase): boolean {
  return PHASES[phase].vital;
}
