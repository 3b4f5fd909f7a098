// Reads what kubeadm has left on one host.
import { X509Certificate } from 'node:crypto';
import { parse } from 'yaml';
import { z } from 'zod';
import type { FoundKubelet, Installation } from '../../cluster/adoption.ts';
import type { JsonObject } from '../../cluster/json.ts';
import { KUBELET_CLIENT_CERTIFICATE, KUBELET_UNIT, KUBERNETES } from '../../cluster/paths.ts';
import { COMPONENTS } from '../../cluster/spec.ts';
import { argumentsIn } from '../../render/flags.ts';
import { KUBELET_SETTINGS } from '../../render/kubelet.ts';
import { criSocketIn } from '../../render/reverse/components.ts';
import { unitPath } from '../../render/systemd.ts';
import { readManifest } from '../resources/manifest.ts';
import { type Attempt, readFile } from '../runtime/attempt.ts';

const KNOWN_DROP_INS = ['10-kubeadm.conf', '20-slipway.conf'];
const mapping = z.record(z.string(), z.json());

function mappingIn(text: string | undefined): JsonObject | undefined {
  return text === undefined ? undefined : mapping.safeParse(parse(text, { version: '1.1', logLevel: 'error' })).data;
}

export async function readKubelet(at: Attempt): Promise<FoundKubelet | undefined> {
  const found = await at.host.read(Object.values(KUBELET_SETTINGS));
  const config = mappingIn(found.get(KUBELET_SETTINGS.config)?.content);
  const line = /^KUBELET_KUBEADM_ARGS="?(.*?)"?\s*$/m.exec(found.get(KUBELET_SETTINGS.flags)?.content ?? '')?.[1];
  const flags = line === undefined ? undefined : argumentsIn(line.split(/\s+/).filter(Boolean));
  if (!config || !flags) return undefined;
  const instance = mappingIn(found.get(KUBELET_SETTINGS.instance)?.content) ?? {};
  return { config, flags, criSocket: criSocketIn(flags, instance, config) };
}

const trusting = z.object({ authentication: z.object({ x509: z.object({ clientCAFile: z.string() }) }) });

export async function readInstallation(at: Attempt): Promise<Installation> {
  const [kubelet, client, dropIns, pods] = await Promise.all([
    readKubelet(at),
    readFile(at, KUBELET_CLIENT_CERTIFICATE),
    at.host.list(`${unitPath(KUBELET_UNIT)}.d`),
    Promise.all(COMPONENTS.map(async (component) => [component, (await readManifest(at, component))?.pod] as const)),
  ]);
  const caFile = trusting.safeParse(kubelet?.config).data?.authentication.x509.clientCAFile;
  return {
    ca: await readFile(at, caFile ?? `${KUBERNETES}/pki/ca.crt`),
    name: client && /^CN=system:node:(.+)$/m.exec(new X509Certificate(client).subject)?.[1],
    manifests: Object.fromEntries(pods.filter(([, pod]) => pod)),
    kubelet,
    dropIns: dropIns.filter((name) => !KNOWN_DROP_INS.includes(name)),
  };
}
