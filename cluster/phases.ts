import { Failure } from './problem.ts';

/** The phases that `--phase` and `--skip-phases` choose from. `vital` ones cannot be left out of a join or an upgrade. */
const PHASES = {
  preflight: { vital: false },
  prepare: { vital: false },
  endpoint: { vital: false },
  certs: { vital: true },
  kubeconfig: { vital: true },
  'etcd/local': { vital: true },
  'control-plane/apiserver': { vital: true },
  'control-plane/controller-manager': { vital: true },
  'control-plane/scheduler': { vital: true },
  'kubelet-start': { vital: true },
  'upload-config': { vital: true },
  'mark-control-plane': { vital: false },
  'bootstrap-token': { vital: false },
  'addon/coredns': { vital: false },
  'addon/kube-proxy': { vital: false },
  'addon/network': { vital: true },
  'addon/custom': { vital: false },
  'kubelet-serving': { vital: false },
  encryption: { vital: false },
} as const;

export type Phase = keyof typeof PHASES;

const isPhase = (name: string): name is Phase => name in PHASES;
export const ALL_PHASES = Object.keys(PHASES).filter(isPhase);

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
