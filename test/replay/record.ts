// Records a history of each workflow on fake hosts. Run it after changing a workflow; a new one needs a row in
// RECORDINGS. No release replays another's histories: it replaces an open operation with one of its own.
import { writeFile } from 'node:fs/promises';
import { hostname, userInfo } from 'node:os';
import { join } from 'node:path';
import { newBackupKey, takeBackup } from '../../activities/backup/take.ts';
import { REBOOT } from '../../activities/maintenance/host-scripts.ts';
import { proposeMaintenance } from '../../planner/maintain.ts';
import { sealingCodec } from '../../workers/codec/codec.ts';
import { openKeyring } from '../../workers/codec/keyring.ts';
import { disown } from '../fakes/disown.ts';
import { NEW, newWorld, openOffice, type Operator } from '../workflow/operator.ts';
import { saveHistory } from './fixtures.ts';

const file = { hosts: ['cp1', 'cp2', 'cp3', 'w1', 'w2'] };
const upgraded = { ...file, version: NEW, cluster: { rollout: { canary: 1, hooks: { after: 'true' } } } };
const rested = { ...file, version: NEW };
const shrunk = { version: NEW, hosts: ['cp2', 'cp3', 'w1', 'w2'] };

/** In order, on one cluster. Each ends its operation as `done`. */
const RECORDINGS: Record<string, (operator: Operator) => Promise<unknown>> = {
  'apply-create': (operator) => operator.apply(file),
  async 'apply-upgrade'(operator) {
    const failing = operator.world.machine('w2');
    reaches('waiting', await operator.apply(upgraded));
    reaches('waiting', await operator.steer('approve'));
    failing.powerOff();
    reaches('parked', await operator.steer('approve'));
    failing.reboot();
    return operator.steer('retry', 'w2');
  },
  'renew-certificates': (operator) => operator.renew(upgraded),
  async maintain(operator) {
    operator.line.after = ({ host, args: [text] }) => void (text === REBOOT && operator.world.machine(host).reboot());
    await (await proposeMaintenance(await operator.open(rested), { reboot: true })).start();
    return operator.follow();
  },
  adopt(operator) {
    disown(operator.world, ['w1']);
    return operator.apply(rested);
  },
  remove: (operator) => operator.remove(upgraded, 'cp1'),
  async restore(operator) {
    const [path, keyFile] = [join(office.folder, 'backup'), join(office.folder, 'backup.key')];
    await writeFile(keyFile, (await newBackupKey()).identity, { mode: 0o600 });
    await takeBackup(await operator.open(shrunk), { path, key: { keyFile } });
    operator.world.machine('cp2').wipe();
    return operator.restore(shrunk, { path, keyFile });
  },
  reset: (operator) => operator.reset(shrunk),
};

function reaches(state: string, progress): void {
  if (progress?.state !== state) throw new Error(`The operation is not ${state}: ${JSON.stringify(progress)}`);
}

/** Unseals every payload in place, and passes all text through `scrub`. */
async function reveal(value, codec, scrub: (text: string) => string) {
  if (typeof value === 'string') return scrub(value);
  if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return value;
  if (value.metadata?.encoding && value.data) {
    const [{ metadata, data }] = await codec.decode([value]);
    return { metadata, data: Buffer.from(scrub(Buffer.from(data).toString())) };
  }
  for (const [field, inner] of Object.entries(value)) value[field] = await reveal(inner, codec, scrub);
  return value;
}

const office = await openOffice();
try {
  const operator = office.operator(newWorld());
  const codec = sealingCodec(await openKeyring(operator.env.SLIPWAY_HOME));
  const scrub = (text: string) =>
    text
      .replaceAll(office.folder, '/srv/fake')
      .replaceAll(`${userInfo().username}@${hostname()}`, 'operator@laptop')
      .replaceAll(hostname(), 'laptop')
      // A failure's stack is made of this machine's paths.
      .replace(/"stack_trace":"(\\.|[^"\\])*"/g, '"stack_trace":""');
  for (const [name, run] of Object.entries(RECORDINGS)) {
    reaches('done', await run(operator));
    const history = await reveal(await office.latest().fetchHistory(), codec, scrub);
    console.log(await saveHistory(name, history));
  }
} finally {
  await office.close();
}
