// kubeadm's Init-, Join- and ClusterConfiguration. The two API versions differ here only in how flags are written;
// fields.ts says which fields belong to one version alone.
import { z } from 'zod';
import { formatDuration } from '../cluster/duration.ts';
import type { Argument } from '../cluster/spec.ts';
import { DEFAULT_IMAGE_REPOSITORY } from '../cluster/versions.ts';
import { externalEtcd } from './external-etcd.ts';
import * as is from './formats.ts';

const token = is.secret(
  'a bootstrap token',
  'Remove it, or use the form [a-z0-9]{6}.[a-z0-9]{16}.',
  /^[a-z0-9]{6}\.[a-z0-9]{16}$/,
);
const certificateKey = is.secret('a certificate key', 'Remove it, or give 64 hex digits.', /^[\da-f]{64}$/i);

const bootstrapToken = is.section({
  token,
  description: is.text,
  ttl: is.duration,
  expires: is.text,
  usages: z.array(z.enum(['signing', 'authentication'])),
  groups: z.array(
    is.matching(
      'a bootstrap group',
      'Use system:bootstrappers: and then lower-case letters, digits, ":" and "-".',
      /^system:bootstrappers:[a-z0-9:-]{0,255}[a-z0-9]$/,
    ),
  ),
});

const discovery = is.section({
  bootstrapToken: is.section({
    token,
    apiServerEndpoint: is.endpoint,
    caCertHashes: z.array(is.matching('a CA hash', 'Write sha256: and 64 hex digits.', /^sha256:[\da-f]{64}$/i)),
    unsafeSkipCAVerification: is.flag,
  }),
  file: is.section({ kubeConfigPath: is.text }),
  tlsBootstrapToken: token,
  timeout: is.duration,
});

/** To kubeadm, port 0 means the default. */
const localAPIEndpoint = is.section({ advertiseAddress: is.ip, bindPort: z.int().min(0).max(65535) });

const imageRepository = is.format(
  'an image repository',
  'Write one such as registry.example.com/k8s, without https:// or a tag.',
  (text) => /^((?:[a-zA-Z0-9][\w.-]*|\[[\da-f:]+])(?::\d+)?(?:\/[a-z0-9][a-z0-9._-]*)*)\/?$/.exec(text)?.[1],
);
const image = {
  imageRepository: imageRepository.optional(),
  imageTag: is
    .matching(
      'a tag that starts with a version',
      'Flags and upgrade checks follow it: use one such as 3.6.5-0 or v1.12.1.',
      /^v?\d+\.\d+\.\d+([-_][\w.-]+)?(@sha256:[\da-f]{64})?$/,
    )
    .optional(),
};

const extraEnvs = z
  .array(z.strictObject({ name: is.word, value: is.text.optional(), valueFrom: z.json().optional() }))
  .default([]);
const PATH_TYPES = [
  'DirectoryOrCreate',
  'Directory',
  'FileOrCreate',
  'File',
  'Socket',
  'CharDevice',
  'BlockDevice',
] as const;
const extraVolume = z.strictObject({
  name: is.matching(
    'a volume name',
    'Use up to 63 lower-case letters, digits and "-".',
    /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/,
  ),
  hostPath: is.absolutePath,
  mountPath: is.absolutePath,
  readOnly: is.flag.optional(),
  pathType: z.enum(PATH_TYPES).optional(),
});
const names = z.array(is.subjectAltName).default([]);
const validity = (fallback: string) => is.seconds.transform(formatDuration).prefault(fallback);
const disabled = is.flag.default(false);

function documentsWith(args: z.ZodType<Argument[]>) {
  const node = is.section({
    nodeRegistration: is.section({
      name: is.nodeName,
      criSocket: is.criSocket,
      taints: z.array(is.taint.extend({ timeAdded: is.text.optional() })),
      kubeletExtraArgs: args,
      ignorePreflightErrors: is.preflightChecks,
      imagePullPolicy: is.imagePullPolicy,
      imagePullSerial: is.flag,
    }),
    skipPhases: z.array(is.word),
    patches: is.section({ directory: is.localPath }),
    dryRun: is.flag,
    timeouts: is.section({
      controlPlaneComponentHealthCheck: is.seconds,
      kubeletHealthCheck: is.seconds,
      kubernetesAPICall: is.seconds,
      etcdAPICall: is.seconds,
      tlsBootstrap: is.seconds,
      discovery: is.duration,
      upgradeManifests: is.duration,
    }),
  });
  const extraArgs = args.default([]);
  const component = z.strictObject({ extraArgs, extraEnvs, extraVolumes: z.array(extraVolume).default([]) });
  const localEtcd = z.strictObject({
    ...image,
    dataDir: is.absolutePath.default('/var/lib/etcd'),
    extraArgs,
    extraEnvs,
    serverCertSANs: names,
    peerCertSANs: names,
  });
  return {
    init: is.section({ ...node.shape, localAPIEndpoint, bootstrapTokens: z.array(bootstrapToken), certificateKey }),
    join: is.section({
      ...node.shape,
      controlPlane: is.section({ localAPIEndpoint, certificateKey }),
      caCertPath: is.text,
      discovery,
    }),
    cluster: z.strictObject({
      kubernetesVersion: is.word.optional(),
      clusterName: is.word.default('kubernetes'),
      controlPlaneEndpoint: is.endpoint.optional(),
      imageRepository: imageRepository.default(DEFAULT_IMAGE_REPOSITORY),
      certificatesDir: is.absolutePath.default('/etc/kubernetes/pki'),
      encryptionAlgorithm: z.enum(['RSA-2048', 'RSA-3072', 'RSA-4096', 'ECDSA-P256', 'ECDSA-P384']).default('RSA-2048'),
      certificateValidityPeriod: validity('8760h'),
      caCertificateValidityPeriod: validity('87600h'),
      featureGates: is.mapOf(is.flag).default({}),
      networking: z
        .strictObject({
          serviceSubnet: is.subnets.default('10.96.0.0/12'),
          podSubnet: is.subnets.optional(),
          dnsDomain: is.dnsName.default('cluster.local'),
        })
        .prefault({}),
      apiServer: component.extend({ certSANs: names, timeoutForControlPlane: is.seconds.optional() }).prefault({}),
      controllerManager: component.prefault({}),
      scheduler: component.prefault({}),
      etcd: z.strictObject({ local: localEtcd.prefault({}), external: externalEtcd.optional() }).prefault({}),
      dns: z.strictObject({ ...image, disabled }).prefault({}),
      proxy: z.strictObject({ disabled }).prefault({}),
    }),
  };
}

export const v1beta4 = documentsWith(is.argumentList);
export const v1beta3 = documentsWith(is.argumentMap);

export type InitDocument = z.output<typeof v1beta4.init>;
export type JoinDocument = z.output<typeof v1beta4.join>;
