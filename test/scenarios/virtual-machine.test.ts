// A worker with its own kernel, cgroup v2, swap, modules and AppArmor. Its processor is emulated, so run this alone.
import { expect } from 'vitest';
import { chain } from '../harness/chain.ts';
import { assertConverged, assertNodes } from '../harness/health.ts';
import { type Mirror, startMirror } from '../harness/mirror.ts';
import { VirtualMachine } from '../lab/virtual-machine.ts';

const test = chain('virtual-machine', { version: '1.33.4', controlPlane: 1, workers: 0 });

let mirror: Mirror;
let machine: VirtualMachine;
const bootId = () => machine.sh('cat /proc/sys/kernel/random/boot_id');
const SWAPS = 'tail -n +2 /proc/swaps';

test('it is prepared, joins and runs pods', async (trial) => {
  machine = new VirtualMachine(trial.lab, 2);
  await machine.install();
  [mirror] = await Promise.all([startMirror(trial.lab, trial.host(1), ['1.33.4', '1.34.3']), machine.boot()]);
  await machine.sh('systemctl is-system-running --wait || true');
  expect(await machine.sh(`stat -fc %T /sys/fs/cgroup; ${SWAPS}`)).toMatch(/^cgroup2fs\n\/swap/);

  trial.workers = [machine];
  await trial.create({ cluster: mirror.fields });
  await assertConverged(trial);
  await trial.operator.run('check');
  expect(await machine.sh(SWAPS)).toBe('');
  expect(await machine.sh('cat /sys/kernel/security/apparmor/profiles')).toContain('cri-containerd');
  expect(await machine.sh('cat /etc/modules-load.d/slipway.conf')).toContain('overlay');
});

test('maintain patches it and reboots it, and it comes back as it was prepared', async (trial) => {
  const before = await bootId();
  const patch = `set -e; cd /tmp; mkdir -p patch/DEBIAN
printf '%s\\n' 'Package: patch-of-the-day' 'Version: 1' 'Architecture: all' 'Maintainer: lab' 'Description: a patch' >patch/DEBIAN/control
dpkg-deb --build patch && dpkg --install patch.deb`;
  await trial.operator.run('maintain', '--limit', machine.name, '--run', patch, '--reboot', '--yes');
  expect(await bootId()).not.toBe(before);
  expect(await machine.sh(`dpkg-query -W patch-of-the-day; ${SWAPS}`)).toBe('patch-of-the-day\t1\n');
  await assertConverged(trial);
});

test('its power is cut as its kubelet is replaced, and the upgrade finishes', async (trial) => {
  const { operator } = trial;
  trial.version = '1.34.3';
  await trial.writeFile({ cluster: mirror.fields });
  const apply = operator.start('apply', '--yes');
  await Promise.race([
    apply.ended.then(() => expect.fail(apply.output)),
    apply.progress(({ who, phase }) => who === machine.name && phase.startsWith('drain')),
  ]);
  await machine.sh(`kubelet=$(command -v kubelet); touch /run/began
    while ! [ $kubelet -nt /run/began ]; do sleep 0.2; done; echo text >/root/unsynced`);
  await machine.cutPower();
  expect(apply.openSteps()).toContainEqual(expect.objectContaining({ who: machine.name, phase: 'kubelet-start' }));

  await machine.boot();
  expect(await machine.sh('cat /root/unsynced 2>/dev/null || true')).toBe('');
  if ((await apply.ended) === 3) await operator.run('retry');
  else await apply.exits(0);
  await assertConverged(trial);
  await operator.run('check');
});

test('it becomes a control plane of its own', async (trial) => {
  await trial.operator.run('reset', '--yes');
  [trial.controlPlane, trial.workers] = [[machine], []];
  await trial.create({ cluster: mirror.fields, configuration: { encryptionAlgorithm: 'ECDSA-P256' } });
  await assertNodes(trial);
  await trial.operator.run('plan', '--exit-code');
});
