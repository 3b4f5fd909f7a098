import { COMPONENTS } from '../spec.ts';
import { type ComponentHealth, DEPENDANTS, healthOfPart, type Part, type Patient, type Sign } from './examination.ts';

const PARTS: Record<Part, { name: string; title: string }> = {
  runtime: { name: 'Runtime', title: 'The container runtime' },
  kubelet: { name: 'Kubelet', title: 'The kubelet' },
  etcd: { name: 'Etcd', title: 'etcd' },
  'kube-apiserver': { name: 'ApiServer', title: 'The API server' },
  'kube-controller-manager': { name: 'ControllerManager', title: 'The controller manager' },
  'kube-scheduler': { name: 'Scheduler', title: 'The scheduler' },
};

const STATES: Record<Exclude<ComponentHealth['state'], 'up'>, string> = {
  stopped: 'is down',
  exiting: 'keeps exiting',
  silent: 'runs, but is not up',
  unready: 'is not ready',
  unknown: 'could not be examined',
};

/** It answers, and would serve if it had a quorum. */
export const awaitsQuorum = (health: ComponentHealth | undefined) => health?.state === 'unready';

function remedyOf({ examination }: Patient, health: ComponentHealth): string {
  const { name } = health;
  if (name === 'runtime' || name === 'kubelet') {
    const unit = name === 'kubelet' ? name : (examination?.runtimeUnit ?? '');
    const apply = name === 'kubelet' ? ' `slipway apply` also starts it, and puts back its files.' : '';
    return `On the host, read \`journalctl -u ${unit}\`, then run \`systemctl restart ${unit}\`.${apply}`;
  }
  return (
    `\`slipway plan\` shows whether its manifest differs from the cluster file, and \`slipway apply\` puts it back. ` +
    `If a setting in the file is at fault, correct that first. Its log is in /var/log/pods/kube-system_${name}-*.`
  );
}

export function componentSigns(host: Patient, part: Part): Sign[] {
  const health = healthOfPart(host, part);
  if (!health || health.state === 'up') return [];
  const { state, detail = '', restarts = 0, lastError, log } = health;
  const again = restarts > 0 ? ` (${restarts} restart${restarts === 1 ? '' : 's'} so far)` : '';
  const found = state === 'exiting' ? again : `: ${detail.replace(/\.$/, '')}`;
  // A dead kubelet stops no pod. It accounts only for those that it should have started.
  const unstarted = COMPONENTS.filter((each) => /stopped|exiting/.test(healthOfPart(host, each)?.state ?? ''));
  return [
    {
      name: PARTS[part].name,
      reason: `${PARTS[part].title} ${STATES[state]}${found}.${lastError ? ` Its last error: ${lastError}` : ''}`,
      remedy: remedyOf(host, health),
      evidence: lastError ? [] : log,
      is: part,
      explains: [...DEPENDANTS[part], ...(part === 'kubelet' ? unstarted : [])],
    },
  ];
}
