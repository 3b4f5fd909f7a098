import { saying } from '../../cluster/cause.ts';
import { cureFor } from '../../cluster/cures.ts';
import { NETWORK_UNIT } from '../../cluster/paths.ts';
import type { Problem } from '../../cluster/problem.ts';
import { COMPONENTS } from '../../cluster/spec.ts';
import {
  type ComponentHealth,
  DEPENDANTS,
  type ExaminedHost,
  healthOfPart,
  type Part,
  type Symptom,
} from './examination.ts';

const PARTS: Record<Part, { name: string; title: string }> = {
  runtime: { name: 'Runtime', title: 'The container runtime' },
  kubelet: { name: 'Kubelet', title: 'The kubelet' },
  etcd: { name: 'Etcd', title: 'etcd' },
  'kube-apiserver': { name: 'ApiServer', title: 'The API server' },
  'kube-controller-manager': { name: 'ControllerManager', title: 'The controller manager' },
  'kube-scheduler': { name: 'Scheduler', title: 'The scheduler' },
  network: { name: 'PodNetwork', title: NETWORK_UNIT },
  haproxy: { name: 'Haproxy', title: "The endpoint's haproxy" },
  keepalived: { name: 'Keepalived', title: "The endpoint's keepalived" },
};

const STATES: Record<ComponentHealth['state'], string> = {
  up: 'is up',
  stopped: 'is down',
  exiting: 'keeps exiting',
  silent: 'runs, but is not up',
  unready: 'is not ready',
  unknown: 'could not be examined',
};

/** It answers, and would serve if it had a quorum. */
export const awaitsQuorum = (health: ComponentHealth | undefined) => health?.state === 'unready';

function remedyOf({ name, state }: ComponentHealth, runtimeUnit: string): string {
  if (state === 'unknown') return 'Run `slipway status` again.';
  if (COMPONENTS.some((component) => component === name)) {
    return (
      `\`slipway plan\` shows whether its manifest differs from the cluster file, and \`slipway apply\` puts it back. ` +
      `If a setting in the file is at fault, correct that first. Its log is in /var/log/pods/kube-system_${name}-*.`
    );
  }
  const unit = name === 'runtime' ? runtimeUnit : name === 'kubelet' ? name : `slipway-${name}`;
  const apply = name === 'runtime' ? '' : ' `slipway apply` also starts it, and puts back its files.';
  return `On the host, read \`journalctl -u ${unit}\`, then run \`systemctl restart ${unit}\`.${apply}`;
}

/** Of one that is not up. */
export function componentProblem(health: ComponentHealth, runtimeUnit: string): Problem {
  const { name, state, detail = '', restarts = 0, lastError, log } = health;
  const again = restarts > 0 ? ` (${restarts} restart${restarts === 1 ? '' : 's'} so far)` : '';
  const found = state === 'exiting' ? again : `: ${detail.replace(/\.$/, '')}`;
  return {
    name: PARTS[name].name,
    reason: `${PARTS[name].title} ${STATES[state]}${found}.${saying(lastError)}`,
    remedy: cureFor(lastError) ?? remedyOf(health, runtimeUnit),
    evidence: lastError || state === 'stopped' ? [] : log,
    ...(state === 'unknown' && { unknown: true }),
  };
}

export function componentSigns(host: ExaminedHost, part: Part): Symptom[] {
  const health = healthOfPart(host, part);
  if (!health || health.state === 'up') return [];
  // A dead kubelet stops no pod. It accounts only for those that it should have started.
  const unstarted = COMPONENTS.filter((each) => /stopped|exiting/.test(healthOfPart(host, each)?.state ?? ''));
  const explains = [...DEPENDANTS[part], ...(part === 'kubelet' ? unstarted : [])];
  return [{ ...componentProblem(health, host.examination?.runtimeUnit ?? ''), is: part, explains }];
}
