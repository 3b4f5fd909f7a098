// The Cluster document: what kubeadm has no field for.
import { z } from 'zod';
import { CHECK_IMAGE } from '../cluster/acceptance.ts';
import { COMPONENTS, type Patch } from '../cluster/spec.ts';
import { addons } from './addon-fields.ts';
import { image } from './artifacts.ts';
import { encryptionFields, supplyFields, virtualIpFields } from './cluster-fields.ts';
import { kubeletDocument } from './component-documents.ts';
import * as is from './formats.ts';
import { managedFiles } from './managed-files.ts';
import { clusterRollout, rollout } from './rollout.ts';
import { booleanOf } from './scalars.ts';
import { hostSsh, ssh } from './ssh.ts';
import { upkeepFields } from './upkeep.ts';

const NAME = /^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/;
const NAME_FIX = 'Use up to 63 lower-case letters, digits and "-", starting with a letter.';

export const plainName = (what: string) => is.matching(what, NAME_FIX, NAME);

export const exactVersion = is.format(
  'an exact version',
  'Give all three numbers, such as v1.34.3.',
  (text) => /^v?(1\.[1-9]\d{0,2}\.(?:0|[1-9]\d{0,2}))$/i.exec(text)?.[1],
);

export const PATCH_TARGETS = [
  ...COMPONENTS,
  'kubeletconfiguration',
  'corednsdeployment',
  'kubeproxydaemonset',
] as const;
export const PATCH_TYPES = ['strategic', 'merge', 'json'] as const;

/** What both a host and a pool take. */
const traits = is.section({
  labels: is.labels,
  taints: z.array(z.union([is.taintText, is.taint])).describe('An empty list also drops the inherited taints.'),
  kubelet: kubeletDocument.describe('Fields of KubeletConfiguration, laid over that document.'),
  kubeletArgs: z.union([is.argumentList, is.argumentMap]),
  patches: z.array(
    z.strictObject({
      target: z.enum(PATCH_TARGETS),
      type: z.enum([...PATCH_TYPES, 'flags']).default('strategic'),
      patch: z.json(),
    }),
  ),
  criSocket: is.criSocket,
  prepare: is.flag.describe("Whether Slipway prepares it. Default: as the cluster's prepare says."),
  ignorePreflightErrors: is.preflightChecks,
  hold: is
    .format('a reason', 'Say why, as in hold: disk swap on Friday. To release the hold, remove the field.', (text) =>
      text !== '' && booleanOf(text) === undefined && !/^(0|1|none)$/i.test(text) ? text : undefined,
    )
    .describe('Why to leave it alone.'),
});

const host = traits.extend({
  address: is.ip.describe("The node's IP address."),
  secondAddress: is.ip.optional().describe('In a dual-stack cluster, its address of the other family.'),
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

export const clusterDocument = z.strictObject({
  name: plainName('a cluster name').describe('Unique among the clusters that you run.'),
  extends: z
    .union([is.localPath, z.array(is.localPath)])
    .optional()
    .describe('Layers to build on. Later ones win, and this file last.'),
  adopt: is
    .format('the hash of a CA', 'Keep the line as `slipway adopt` wrote it.', (text) =>
      /^sha256:[\da-f]{64}$/.exec(text.toLowerCase())?.at(0),
    )
    .optional()
    .describe('Written by `slipway adopt`: the kubeadm cluster that this file may take over.'),
  ssh: ssh.optional().describe('Defaults for all hosts.'),
  network: z.enum(['builtin', 'none']).default('builtin').describe('With none, you install a pod network yourself.'),
  networkPolicies: z
    .enum(['refuse', 'ignore'])
    .optional()
    .describe('The builtin network cannot enforce a NetworkPolicy. Default: the API refuses one.'),
  ...supplyFields,
  ...virtualIpFields,
  ...encryptionFields,
  hosts: z.array(host),
  pools: z
    .record(
      is.exact('a pool name', NAME_FIX, (text) => NAME.test(text)),
      pool,
    )
    .optional(),
  rollout: clusterRollout.optional(),
  upgradePath: z
    .array(exactVersion)
    .default([])
    .describe('The releases to pass through in an upgrade of several minors.'),
  allowNewerKubernetes: is.flag.default(false).describe('Accept a minor that is newer than this release knows.'),
  addons: addons.optional(),
  files: managedFiles.optional().describe('Files to keep on hosts.'),
  ...upkeepFields,
  check: is
    .section({ image: image.describe(`A BusyBox image. Default: ${CHECK_IMAGE}.`) })
    .optional()
    .describe('For `slipway check`.'),
});

export type ClusterDocument = z.output<typeof clusterDocument>;
export type Traits = Omit<z.output<typeof traits>, 'patches'> & { patches?: Patch[] };
export type HostEntry = z.output<typeof host>;

/** It is in a file of its own. */
export const fleetDocument = z.strictObject({
  name: plainName('a fleet name'),
  waves: z.array(
    z.strictObject({
      name: plainName('a wave name'),
      clusters: z.array(is.localPath).describe('Cluster files. Each may be a pattern, such as dev/*.yaml.'),
      parallel: z.int().min(1).default(1).describe('How many of them change at once.'),
      soak: is.seconds.optional().describe('How long to wait after it. Its clusters must then still be healthy.'),
      approve: is.flag.default(false).describe('Wait for `slipway approve` before it.'),
    }),
  ),
});
