import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { endpointFiles, KEEPALIVED } from '../../../render/endpoint.ts';
import { clusterOf, CP, errorsOf, file, kubeadm, parse, worker } from './files.ts';

const managed = (virtualIp: string, endpoint?: string, rest = {}) => ({
  cluster: `virtualIp: "${virtualIp}"`,
  config: endpoint ? `controlPlaneEndpoint: "${endpoint}"` : '',
  ...rest,
});
const onPort = (port: number) => ({ more: kubeadm('Init', `localAPIEndpoint: {bindPort: ${port}}`) });

describe('virtualIp', () => {
  it.each([
    ['its own address', managed(' 192.0.2.100 ', '192.0.2.100:8443'), '192.0.2.100'],
    ['a DNS name', managed('192.0.2.100', 'api.example.test:443'), '192.0.2.100'],
    ['another spelling', managed('[2001:DB8:0::100]', '[2001:db8::0100]:8443'), '2001:db8::100'],
    [
      'port 6443, once the API servers have left it',
      managed('192.0.2.100', '192.0.2.100:6443', onPort(6444)),
      '192.0.2.100',
    ],
  ])('takes an endpoint with %s', (_, parts, address) => {
    expect(clusterOf(parts).settings.virtualIp).toEqual({ address });
  });

  it.each([
    ['no endpoint', managed('192.0.2.100'), /Nothing would use.*"192.0.2.100:8443"/],
    ['an endpoint elsewhere', managed('192.0.2.100', '192.0.2.1:8443'), /is at 192.0.2.1, but/],
    ["the API server's port", managed('192.0.2.100', '192.0.2.100:6443'), /share port 6443 with the API server/],
    ['no port', managed('192.0.2.100', '192.0.2.100'), /share port 6443 with the API server/],
    ["a moved API server's port", managed('192.0.2.100', '192.0.2.100:8443', onPort(8443)), /port 8443.*:9443/],
    ["etcd's port", managed('192.0.2.100', '192.0.2.100:2379'), /with etcd/],
    ["a host's address", managed('192.0.2.11', '192.0.2.11:8443'), /host's own address/],
    ['a multicast address', managed('224.0.0.18', '224.0.0.18:8443'), /cannot be a virtual IP/],
    ['an address among the pods', managed('10.244.0.9', 'api.example.test:8443'), /holds 10.244.0.9/],
  ])('refuses %s', (_, parts, message) => {
    expect(errorsOf(file(parts))).toEqual([expect.stringMatching(message)]);
  });

  it('gives keepalived a valid router id and priority, and nothing that depends on the other hosts', () => {
    const property = fc.property(fc.ipV4(), fc.ipV4(), fc.array(fc.ipV4()), (host, address, peers) => {
      const configWith = (addresses: string[]) =>
        endpointFiles(
          { host, port: 8443 },
          addresses.map((each) => ({ address: each, bindPort: 6443 })),
          { address, device: 'eth0' },
        ).find(({ path }) => path === KEEPALIVED.config).content;
      const config = configWith([address]);
      const [id, priority] = [/router_id (\d+)/, /priority (\d+)/].map((field) => Number(field.exec(config)[1]));
      expect(id >= 1 && id <= 255 && priority >= 1 && priority <= 254).toBe(true);
      expect(configWith([address, ...peers])).toBe(config);
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('IP families', () => {
  const networking = '{podSubnet: "10.244.0.0/16,fd00:244::/56", serviceSubnet: "10.96.0.0/16,fd00:96::/112"}';
  const first = CP.replace('}', ', secondAddress: "2001:db8::11"}');
  const dual = (fields: string, rest = {}) => ({ hosts: [first, worker(fields)], networking, ...rest });
  const second = 'secondAddress: "2001:db8::21"';

  it.each([
    ['second addresses', dual(second)],
    ['a node-ip of both families', dual('kubeletArgs: {node-ip: "192.0.2.21,2001:db8::21"}')],
    ['no second address on another pod network', dual('', { cluster: 'network: none' })],
  ])('takes a dual-stack cluster with %s', (_, parts) => {
    expect(errorsOf(file(parts))).toEqual([]);
  });

  it.each([
    ['a missing second address', dual(''), /hosts\[1].secondAddress: .*cannot route fd00:244::\/56/],
    ['a node-ip that hides it', dual(`${second}, kubeletArgs: {node-ip: 192.0.2.21}`), /list it there too/],
    ['two of one family', dual('secondAddress: 192.0.2.22', { cluster: 'network: none' }), /same IP family/],
    ['one on two hosts', dual('secondAddress: "2001:DB8::11"'), /also an address of the host 192.0.2.11/],
    ['a link-local one', dual('secondAddress: "fe80::21"'), /cannot be a node's address/],
    ['one among the pods', dual('secondAddress: "fd00:244::21"'), /holds fd00:244::21/],
    ['pods that the DNS Service cannot reach', { networking: '{podSubnet: "fd00:244::/56"}' }, /Pods have no IPv4/],
    [
      'one mask for both families',
      dual(second, { config: 'controllerManager: {extraArgs: [{name: node-cidr-mask-size, value: "24"}]}' }),
      /refuses node-cidr-mask-size/,
    ],
  ])('refuses %s', (_, parts, message) => {
    expect(errorsOf(file(parts))).toContainEqual(expect.stringMatching(message));
  });

  it('warns of a second service subnet that no pod can serve', () => {
    const { warnings } = parse(file({ networking: networking.replace(',fd00:244::/56', '') }));
    expect(warnings).toMatchObject([{ message: expect.stringContaining('Pods have no IPv6 address') }]);
  });
});
