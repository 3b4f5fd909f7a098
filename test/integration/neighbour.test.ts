// Whether a virtual IP is free, on a real link.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hostOver } from '../../access/host/connect.ts';
import { localTransport } from '../../access/host/local.ts';
import { assertAddressFree } from '../../activities/endpoint/checks.ts';
import { aptInstall } from '../lab/tools.ts';
import { sandbox } from './sandbox.ts';

const [TAKEN, FREE, PEER] = ['198.18.0.100', '198.18.0.101', '198.18.0.2'];

let box;
beforeAll(async () => {
  await aptInstall('iproute2');
  box = await sandbox('--net');
  await box.sh(`set -e; ip netns add other; ip link add near type veth peer name far netns other
    ip address add 198.18.0.1/24 dev near; ip link set near up
    for address in ${PEER} ${TAKEN}; do ip -n other address add $address/24 dev far; done; ip -n other link set far up`);
});
afterAll(() => box.stop());

async function ask(address, controlPlane = []) {
  const real = hostOver(localTransport('198.18.0.1', box.prefix));
  // Sent from within the namespace, where a dial of this process would not be.
  const probe = (to) => box.sh(`bash -c 'echo >/dev/udp/${to}/9'; sleep 0.2`).then(() => 'unreachable');
  return assertAddressFree(
    { host: { ...real, probe } },
    { host: address, port: 8443 },
    await probe(address),
    controlPlane,
  );
}

test('an address whose machine answers nothing but ARP is taken', async () => {
  await expect(ask(TAKEN)).rejects.toMatchObject({ problems: [{ name: 'VirtualIpInUse' }] });
});

test("an address that nobody has is free, and so is one that a host of the cluster's has just taken", async () => {
  await expect(ask(FREE)).resolves.toBeUndefined();
  await expect(ask(TAKEN, [{ address: PEER }])).resolves.toBeUndefined();
});
