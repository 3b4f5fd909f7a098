import { expect, test } from 'vitest';
import { LAUNCH, REBOOT } from '../../activities/maintenance/host-scripts.ts';
import {
  CONTROL_PLANE,
  expectState,
  nodeOf,
  nodesIn,
  office,
  parkedIn,
  problemsOf,
  refusalOf,
  running,
  setting,
} from './rig.ts';

const FILE = { hosts: [...CONTROL_PLANE, 'w1'] };

async function maintain(operator, options, file = FILE) {
  await (await (await operator.open(file)).propose({ command: 'maintain', options }, options)).start();
  return operator.follow();
}

/** Has the fake hosts obey a reboot, whose reply is then lost. `then` runs after each. */
function obey(operator, reboots: string[], then = (_host: string) => undefined): void {
  const { world, line } = operator;
  line.after = ({ host, args: [text, env] }) => {
    if (text !== REBOOT || env.LEAVES_BOOT !== world.machine(host).bootId) return false;
    reboots.push(nodeOf(world, host).spec.unschedulable ? host : `${host}, not drained`);
    world.machine(host).reboot();
    then(host);
    return true;
  };
}

test('each host reboots once though the operation is lost half-way, and again in the next round', async () => {
  const { world, operator } = await running(FILE);
  const reboots = [];
  obey(operator, reboots, (host) => void (host === 'cp2' && operator.kill()));
  await maintain(operator, { reboot: true });
  expect(reboots).toEqual(['cp1', 'cp2']);
  await office.dismiss();

  const heir = setting(world).operator;
  obey(heir, reboots);
  expectState(await maintain(heir, { reboot: true }), 'done');
  expect(reboots.splice(0)).toEqual(FILE.hosts);
  expect(nodesIn(world)).toHaveLength(4);

  const held = { ...FILE, entries: { cp2: { hold: 'a ticket' }, cp3: { hold: 'a ticket' }, w1: { hold: 'a ticket' } } };
  expectState(await maintain(heir, { reboot: true }, held), 'done');
  expect(reboots).toEqual(['cp1']);
});

test('a control-plane host is not touched while another member is down', async () => {
  const { world, operator } = await running(FILE);
  expect(await refusalOf(operator, () => maintain(operator, { reboot: true, limit: ['cp9'] }))).toMatchObject([
    { name: 'Limit' },
  ]);
  world.machine('cp3').powerOff();
  const record = '/var/lib/slipway/cluster.json';
  for (const { disk } of ['cp1', 'cp2'].map((name) => world.machine(name))) {
    disk.write(record, disk.text(record).replace(/"etcdAPICall": \d+/, '"etcdAPICall": 0'));
  }
  const progress = expectState(await maintain(operator, { reboot: true, limit: ['CP1'] }), 'parked');
  expect([parkedIn(progress), problemsOf(progress)[0].name, world.drains]).toEqual([['cp1 gate'], 'Quorum', []]);
});

test('a failed script parks its host before the reboot, and retry runs it again', async () => {
  const { world, operator } = await running(FILE);
  const [reboots, results] = [[], ['1\nno space', '0\n']];
  obey(operator, reboots);
  operator.line.before = ({ host, args: [text, env] }) => {
    if (text !== LAUNCH) return;
    world.machine(host).disk.write(`${env.RUN}/started`, 'boot');
    world.machine(host).disk.write(`${env.RUN}/result`, results.shift());
  };
  const script = { text: 'patch', title: 'patch', timeoutSeconds: 30 };
  const parked = expectState(await maintain(operator, { script, reboot: true, limit: ['worker'] }), 'parked');
  expect([problemsOf(parked), reboots]).toMatchObject([[{ name: 'ScriptFailed', output: ['no space'] }], []]);
  expectState(await operator.steer('retry'), 'done');
  expect([results, reboots, nodesIn(world).length]).toEqual([[], ['w1'], 4]);
});
