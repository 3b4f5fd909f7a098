import fc from 'fast-check';
import { expect, it } from 'vitest';
import { clusterFileFromFlags, INIT_FLAGS } from '../../../config/init.ts';
import { faultsOf, parse } from './files.ts';

const least = { controlPlane: ['192.0.2.11'], kubernetesVersion: 'v1.34.3' };
const clusterFrom = (flags) => parse(clusterFileFromFlags({ ...least, ...flags })).cluster;
const refusals = (flags) =>
  faultsOf(() => clusterFileFromFlags(flags)).map(({ file, message, fix }) => `${file}: ${message} ${fix}`);

it('carries every flag into the file', () => {
  const flags = {
    ...{ name: 'on', controlPlane: ['192.0.2.11,192.0.2.12', '192.0.2.13'], worker: ['192.0.2.21'], network: 'none' },
    ...{
      sshUser: 'ops',
      sshKey: '~/k #1',
      sshHostKeys: 'strict',
      kubernetesVersion: '1.33.4',
      controlPlaneEndpoint: 'api.example.com',
    },
    ...{
      podNetworkCidr: '10.1.0.0/16',
      serviceCidr: '10.2.0.0/16',
      serviceDnsDomain: 'k.example',
      nodeName: ' ALLCAPS.horse ',
    },
    ...{ imageRepository: 'r.example/k', apiserverAdvertiseAddress: '192.0.2.12', apiserverBindPort: '7443' },
    ...{ apiserverCertExtraSans: ['a.example,192.0.2.1'], certDir: '/opt/k/pki', criSocket: 'unix:///run/c.sock' },
    ...{ featureGates: ['PublicKeysECDSA=true'], patches: 'p', skipPhases: ['addon/coredns,preflight'] },
    ignorePreflightErrors: ['Swap,NumCPU'],
    ...{ apiserverExtraArgs: ['v=1'], controllerManagerExtraArgs: ['v=2'], schedulerExtraArgs: ['v=3'] },
  };
  expect(Object.keys(flags).sort()).toEqual(INIT_FLAGS.map(({ key }) => key).sort());
  expect(clusterFileFromFlags(flags).match(/directory: p\n/g)).toHaveLength(2);
  const v = (value) => ({ extraArgs: [{ name: 'v', value }] });
  expect(clusterFrom(flags)).toMatchObject({
    name: 'on',
    hosts: [
      { address: '192.0.2.12', name: 'allcaps.horse', ssh: { user: 'ops', keyFile: '/home/me/k #1' } },
      { address: '192.0.2.11', bindPort: 7443, ignorePreflightErrors: ['Swap', 'NumCPU'] },
      { address: '192.0.2.13', role: 'control-plane' },
      { address: '192.0.2.21', role: 'worker', criSocket: 'unix:///run/c.sock' },
    ],
    settings: {
      ...{ version: '1.33.4', network: 'none', skipPhases: ['preflight'] },
      kubeadm: {
        ...{ controlPlaneEndpoint: 'api.example.com', imageRepository: 'r.example/k', certificatesDir: '/opt/k/pki' },
        ...{ encryptionAlgorithm: 'ECDSA-P256', dns: { disabled: true }, controllerManager: v('2'), scheduler: v('3') },
        networking: { podSubnet: '10.1.0.0/16', serviceSubnet: '10.2.0.0/16', dnsDomain: 'k.example' },
        apiServer: { ...v('1'), certSANs: ['a.example', '192.0.2.1'] },
      },
    },
  });
});

it('names each flag as commander does', () => {
  for (const { flag, key } of INIT_FLAGS) expect(key).toBe(flag.replace(/-(.)/g, (_, letter) => letter.toUpperCase()));
});

it('writes a podSubnet for a pod network that the user brings', () => {
  const { networking } = clusterFrom({ controlPlane: ['192.0.2.11'], network: 'none' }).settings.kubeadm;
  expect(networking.podSubnet).toBe('10.244.0.0/16');
});

it('picks IPv6 subnets for IPv6 hosts', () => {
  const { networking } = clusterFrom({ controlPlane: ['2001:db8::11'] }).settings.kubeadm;
  expect(networking).toMatchObject({ podSubnet: 'fd00:10:244::/56', serviceSubnet: 'fd00:10:96::/112' });
});

it.each([
  [['enable-admission-plugins=LimitRanger,NamespaceExists'], ['enable-admission-plugins=LimitRanger,NamespaceExists']],
  [['audit-log-maxage=7,profiling=false'], ['audit-log-maxage=7', 'profiling=false']],
  [['feature-gates=A=true,B=false,profiling=false'], ['feature-gates=A=true,B=false', 'profiling=false']],
  [['runtime-config=api/all=true,batch/v1=false'], ['runtime-config=api/all=true,batch/v1=false']],
  [['controllers=*,-ttl, --v=2'], ['controllers=*,-ttl', 'v=2']],
  [
    ['a=2,a=1', 'a=3'],
    ['a=2', 'a=1', 'a=3'],
  ],
  [['vmodule="a=1,b=2",v=2'], ['vmodule=a=1,b=2', 'v=2']],
])('splits the extra arguments %j alike for all three components', (given, expected) => {
  const flags = { apiserverExtraArgs: given, controllerManagerExtraArgs: given, schedulerExtraArgs: given };
  const { apiServer, controllerManager, scheduler } = clusterFrom(flags).settings.kubeadm;
  for (const { extraArgs } of [apiServer, controllerManager, scheduler]) {
    expect(extraArgs.map(({ name, value }) => `${name}=${value}`)).toEqual(expected);
  }
});

it('carries any quoted value through the file unchanged', () => {
  const property = fc.property(
    fc.string({ unit: 'grapheme' }).filter((text) => !/^[‘’“”„]|"/.test(text)),
    (value) => {
      const { extraArgs } = clusterFrom({ apiserverExtraArgs: [`x="${value}"`] }).settings.kubeadm.apiServer;
      expect(extraArgs).toEqual([{ name: 'x', value }]);
    },
  );
  fc.assert(property, { seed: 3, numRuns: 100, examples: [['null'], ['a: b #c'], ['a,b=c']] });
});

it('lists all the required flags that are missing', () => {
  expect(refusals({})).toEqual([
    expect.stringMatching(/^--control-plane: .*required/),
    expect.stringMatching(/^--kubernetes-version: .*required/),
  ]);
});

it.each([
  [{ controlPlane: ['192.0.2.11', '192.0.2.12'] }, /^--control-plane-endpoint: .*required/],
  [{ apiserverExtraArgs: ['a=“b”'] }, /^--apiserver-extra-args: .*typographic/],
  [{ network: 'calico' }, /^--network: .*builtin, none/],
  [{ podNetworkCidr: '10.96.0.0/16' }, /^--pod-network-cidr: .*overlaps/],
  [{ nodeName: 'a_b' }, /^--node-name: .*not a node name/],
  [{ worker: ['web1'] }, /--worker: "web1" is not an IP address/],
  [{ apiserverBindPort: 'x' }, /^--apiserver-bind-port: /],
  [{ featureGates: ['PublicKeysECDSA'] }, /^--feature-gates: .*Name=true/],
  [{ schedulerExtraArgs: ['profiling=false,v'] }, /^--scheduler-extra-args: "v" is not a flag with a value/],
  [{ apiserverExtraArgs: ['vmodule=a=1,b=2'] }, /could be a flag or a part of vmodule/],
])('refuses %j, naming the flag', (flags, expected) => {
  expect(refusals({ ...least, ...flags })).toEqual([expect.stringMatching(expected)]);
});
