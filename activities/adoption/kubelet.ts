// An adopted host keeps its kubelet until that has to change. Then Slipway's own takes its place.
import { HOST_RECORD, KUBELET_BINARY, KUBELET_UNIT } from '../../cluster/paths.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { Node } from '../../cluster/spec.ts';
import { kubeletEdits } from '../../render/reverse/components.ts';
import type { Resource } from '../resources/converge.ts';
import { fileDifferences, keptBy } from '../resources/managed-files.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { hostRecordIn, recordFile } from '../state/records.ts';
import { readKubelet } from './installation.ts';
import { adoptedState } from './state.ts';

/** Whether the kubelet that was found still runs, as the file wants it. `version` is what its Node reports. */
export async function keepsFoundKubelet(at: Attempt, site: Site, node: Node, version?: string): Promise<boolean> {
  const { settings } = site;
  if (!(await adoptedState(at))?.kubelet || (version ?? settings.version) !== settings.version) return false;
  const [found, service] = await Promise.all([readKubelet(at), at.host.service(KUBELET_UNIT)]);
  if (!found || !service.active || settings.proxy) return false;
  if ((await fileDifferences(at, site, keptBy('kubelet', site, node))).length > 0) return false;
  const { kubeletArgs, patches } = kubeletEdits(settings, node, found);
  return kubeletArgs === undefined && patches.length === 0;
}

async function packageOf(at: Attempt): Promise<'deb' | 'rpm' | undefined> {
  const [deb, rpm, units] = await Promise.all([
    at.host.read(['/var/lib/dpkg/info/kubelet.list']),
    at.host.list('/var/lib/rpm'),
    at.host.list('/usr/lib/systemd/system'),
  ]);
  if (deb.size > 0) return 'deb';
  return rpm.length > 0 && units.includes(KUBELET_UNIT) ? 'rpm' : undefined;
}

const BESIDE = `${KUBELET_BINARY} and a unit in /etc/systemd/system run in its place`;
const TAKEOVER = {
  deb: `taken over from its deb package, which is put on hold and keeps its files; ${BESIDE}`,
  rpm: `taken over from its rpm package, which keeps its files; ${BESIDE}`,
  none: `taken over; ${BESIDE}`,
};

/** It goes first, so that from the first changed file on, the kubelet is compared exactly and no restart is lost. */
export function takeover(at: Attempt): Resource {
  return {
    async check() {
      if (!(await adoptedState(at))?.kubelet) return [];
      return [{ what: 'the kubelet', reason: TAKEOVER[(await packageOf(at)) ?? 'none'] }];
    },
    async apply() {
      // An upgrade of the package would restart the kubelet, past every gate.
      if ((await packageOf(at)) === 'deb') await hold(at);
      const [record, state] = [hostRecordIn(await at.host.read([HOST_RECORD])), await adoptedState(at)];
      const taken = record && { ...record, adopted: { ...state, kubelet: false } };
      if (taken) await at.change.write([recordFile(HOST_RECORD, taken)]);
    },
  };
}

async function hold(at: Attempt): Promise<void> {
  const { code, output } = await at.change.script('echo kubelet hold | dpkg --set-selections', {}, 60_000);
  if (code === 0) return;
  throw new Failure('transient', {
    name: 'KubeletPackage',
    reason: "The kubelet's package could not be put on hold.",
    remedy: 'Let any running apt or dpkg finish, then retry.',
    evidence: output.split('\n'),
  });
}
