// The fields of the Cluster document that other files read and check.
import { z } from 'zod';
import { artifacts } from './artifacts.ts';
import * as is from './formats.ts';
import { proxy } from './proxy.ts';
import { registries } from './registries.ts';

export const encryptionFields = {
  encryptSecrets: is.flag
    .optional()
    .describe('Encrypt Secrets in etcd. It cannot be turned off again. Default: true for a new cluster.'),
};

const policy = is.section({
  swap: z.enum(['disable', 'keep']).describe('Default: disable, unless the kubelet has failSwapOn: false.'),
  selinux: z
    .enum(['permissive', 'keep'])
    .describe(
      'For a host that enforces SELinux. Required where Slipway installs the runtime; elsewhere the default is keep.',
    ),
  firewall: z.enum(['open', 'keep']).describe('Whether firewalld or ufw is opened for the cluster. Default: open.'),
  runtime: z
    .enum(['adopt', 'keep'])
    .describe('Whether Slipway takes over a containerd that it did not install. Default: keep.'),
});

export const supplyFields = {
  prepare: z
    .union([is.flag, policy])
    .optional()
    .describe('Whether, or how, Slipway installs a runtime and sets up the kernel on hosts. Default: true.'),
  artifacts: artifacts.optional().describe('Where binaries come from: paths or URLs with {version} and {arch}.'),
  registries: registries.optional().describe('Mirrors, CAs and logins, by the name of the registry.'),
  proxy: proxy.optional().describe('The HTTP proxy through which hosts reach the outside.'),
};

export const virtualIpFields = {
  virtualIp: is.ip
    .optional()
    .describe("A free address on the control-plane hosts' network, at which they provide controlPlaneEndpoint."),
};
