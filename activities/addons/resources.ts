import type { ApiObject, Kubernetes } from '../../access/host.ts';
import { canonical, isObject, type Json, type JsonObject } from '../../cluster/json.ts';
import type { Site } from '../../cluster/site.ts';
import { corednsObjects } from '../../render/coredns.ts';
import { kubeProxyObjects } from '../../render/kube-proxy.ts';
import { type Resource, sha256 } from '../resources/converge.ts';
import { objects } from '../resources/objects.ts';

/** The digest of the configuration as Slipway last wrote it. */
export const CONFIG_DIGEST = 'slipway.io/config-digest';

const part = (value: Json | undefined): JsonObject => (isObject(value) ? value : {});
const digestOf = (map: ApiObject | undefined) => sha256(canonical(map?.data ?? {})).slice(0, 16);

function withDigest<T extends JsonObject>(object: T, digest: string): T {
  const metadata = part(object.metadata);
  return {
    ...object,
    metadata: { ...metadata, annotations: { ...part(metadata.annotations), [CONFIG_DIGEST]: digest } },
  };
}

/** A Corefile that someone has edited, and the number of replicas, belong to the cluster's users. */
export function corednsResource(api: Kubernetes, { settings, controlPlane }: Site): Resource {
  const rendered = settings.kubeadm.dns.disabled ? [] : corednsObjects(settings, controlPlane[0]?.patches ?? []);
  return objects(api, rendered, (wanted, live) => {
    if (wanted.kind === 'ConfigMap') {
      const customised = live && part(live.metadata.annotations)[CONFIG_DIGEST] !== digestOf(live);
      if (!customised) return withDigest(wanted, digestOf(wanted));
      return { ...wanted, data: live.data };
    }
    if (wanted.kind !== 'Deployment' || !live) return wanted;
    return { ...wanted, spec: { ...part(wanted.spec), replicas: part(live.spec).replicas } };
  });
}

export function kubeProxyConfigDigest({ settings, endpoint }: Site): string {
  return digestOf(kubeProxyObjects(settings, endpoint).find(({ kind }) => kind === 'ConfigMap'));
}

/** The pods carry their configuration's digest, so a change to it rolls them, unless they are replaced `onDelete`. */
export function kubeProxyResource(api: Kubernetes, site: Site, { onDelete = false } = {}): Resource {
  const rendered = site.settings.kubeadm.proxy.disabled
    ? []
    : kubeProxyObjects(site.settings, site.endpoint, site.controlPlane[0]?.patches);
  return objects(api, rendered, (wanted) => {
    if (wanted.kind !== 'DaemonSet') return wanted;
    const spec = part(wanted.spec);
    const template = withDigest(part(spec.template), kubeProxyConfigDigest(site));
    return { ...wanted, spec: { ...spec, template, ...(onDelete && { updateStrategy: { type: 'OnDelete' } }) } };
  });
}
