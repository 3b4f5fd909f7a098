// The Cluster document: what kubeadm has no field for.
import { z } from 'zod';
import { isIp } from '../net.ts';
import { COMPONENTS, type Patch } from '../spec.ts';
import * as is from './formats.ts';
import { rollout } from './rollout.ts';
import { booleanOf } from './scalars.ts';

const NAME = /^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/;
const NAME_FIX = 'Use up to 63 lower-case letters, digits and "-", starting with a letter.';

export const exactVersion = is.format(
  'an exact version',
  'Give all three numbers, such as v1.34.3.',
  (text) => /^v?(1\.[1-9]\d{0,2}\.(?:0|[1-9]\d{0,2}))$/i.exec(text)?.[1],
);

const ssh = is.section({
  user: is
    .matching('a user name', 'Give the login name alone, such as ops.', /^[\w][\w.@\\$-]*$/)
    .describe('Default: root.'),
  port: is.port,
  keyFile: is
    .format(
      'the path of a key file',
      'Give the path, never the key itself.',
      (text) => (/^\P{C}+$/u.test(text) && !text.includes('PRIVATE KEY') ? text : undefined),
      () => 'This',
    )
    .describe('A private key on this machine. Default: the agent at SSH_AUTH_SOCK.'),
  hostKeys: z.enum(['accept-new', 'strict']).describe('With strict, a host key must be in known_hosts or in hostKey.'),
});

const hostSsh = ssh.extend({
  host: is
    .format('a host name or IP address', 'Give the user and the port in their own fields.', (text) =>
      isIp(text) || is.isDnsName(text.toLowerCase().replaceAll('_', '-')) ? text : undefined,
    )
    .optional()
    .describe("Where to dial. Default: the host's address."),
  hostKey: is
    .matching('a key fingerprint', 'Give SHA256:... as ssh-keygen -l prints it.', /^SHA256:[A-Za-z0-9+/]{43}$/)
    .optional(),
});

export const PATCH_TARGETS = [...COMPONENTS, 'kubeletconfiguration', 'corednsdeployment'] as const;
export const PATCH_TYPES = ['strategic', 'merge', 'json'] as const;

/** What both a host and a pool take. */
const traits = is.section({
  labels: is.labels,
  taints: z.array(z.union([is.taintText, is.taint])).describe('An empty list also drops the inherited taints.'),
  kubeletArgs: z.union([is.argumentList, is.argumentMap]),
  patches: z.array(
    z.strictObject({ target: z.enum(PATCH_TARGETS), type: z.enum(PATCH_TYPES).default('strategic'), patch: z.json() }),
  ),
  criSocket: is.criSocket,
  ignorePreflightErrors: is.preflightChecks,
  hold: is
    .format('a reason', 'Say why, as in hold: disk swap on Friday. To release the hold, remove the field.', (text) =>
      text !== '' && booleanOf(text) === undefined && !/^(0|1|none)$/i.test(text) ? text : undefined,
    )
    .describe('Why to leave it alone.'),
});

const host = traits.extend({
  address: is.ip.describe("The node's IP address."),
  role: z.enum(['control-plane', 'worker']),
  name: is.nodeName.optional().describe("Default: the host's own name."),
  pool: is.word.optional(),
  via: z.enum(['ssh', 'worker']).optional().describe('With worker, the host runs a worker of its own. Default: ssh.'),
  keyGeneration: z.int().min(1).optional().describe("Raise it to replace a host worker's key. Default: 1."),
  ssh: hostSsh.optional(),
});

const pool = traits.extend({
  order: is.integer.default(0).describe("Changes reach pools from the lowest order up, then in the file's order."),
  rollout: rollout.optional(),
});

const source = is.format(
  'a path or an http(s) URL',
  'The placeholders are {version} and {arch}. A URL cannot hold a password or a query.',
  (text) => {
    const sample = text.replace(/\{(version|arch)}/g, 'x');
    if (!/^[^{}$\p{C}]+$/u.test(sample)) return undefined;
    if (!sample.includes('://')) return text;
    return /^https?:\/\/[^/@\s]+\/[^?#\s]*$/.test(sample) && URL.canParse(sample) ? text : undefined;
  },
  () => 'This',
);

const checksums = z.record(
  is.exact('VERSION/ARCH', 'Write one such as 1.34.3/amd64.', (text) => /^v?1\.\d+\.\d+\/(amd64|arm64)$/.test(text)),
  is.format(
    'a SHA-256 checksum',
    'Give its 64 hex digits.',
    (text) => /^(?:sha256:)?([\da-f]{64})$/.exec(text.toLowerCase())?.[1],
  ),
);

export const clusterDocument = z.strictObject({
  name: is.matching('a cluster name', NAME_FIX, NAME).describe('Unique among the clusters that you run.'),
  ssh: ssh.optional().describe('Defaults for all hosts.'),
  network: z.enum(['builtin', 'none']).default('builtin').describe('With none, you install a pod network yourself.'),
  artifacts: is
    .section({ kubelet: z.union([source, is.section({ source, checksums })]) })
    .optional()
    .describe('Where the kubelet comes from: a path or URL with {version} and {arch}.'),
  hosts: z.array(host),
  pools: z
    .record(
      is.exact('a pool name', NAME_FIX, (text) => NAME.test(text)),
      pool,
    )
    .optional(),
  rollout: rollout.optional(),
  upgradePath: z
    .array(exactVersion)
    .default([])
    .describe('The releases to pass through in an upgrade of several minors.'),
  allowNewerKubernetes: is.flag.default(false).describe('Accept a minor that is newer than this release knows.'),
  addons: z.json().optional().describe('Not supported in this release.'),
});

export type ClusterDocument = z.output<typeof clusterDocument>;
export type Traits = Omit<z.output<typeof traits>, 'patches'> & { patches?: Patch[] };
export type HostEntry = z.output<typeof host>;
