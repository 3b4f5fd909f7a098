// The Cluster document's `proxy`.
import { z } from 'zod';
import { noProxyFor } from '../cluster/gates/proxy.ts';
import { isCidr, isIp, splitHostPort } from '../cluster/net.ts';
import type { Supply } from '../cluster/sources.ts';
import type { ClusterConfiguration } from '../cluster/spec.ts';
import type { FileContext } from './context.ts';
import type { Place } from './diagnostic.ts';
import * as is from './formats.ts';
import { loginFields, readLogin } from './registries.ts';

const url = is.format(
  'the URL of a proxy',
  'Write one such as http://proxy.example.com:3128. A login goes in username and password.',
  (text) => {
    const full = (text.includes('://') ? text : `http://${text}`).toLowerCase().replace(/\/$/, '');
    return /^https?:\/\/[\w.:[\]-]+$/.test(full) && URL.canParse(full) ? full : undefined;
  },
  () => 'This',
);

function isEntry(entry: string): boolean {
  const { host } = splitHostPort(entry);
  return entry === '*' || isCidr(entry) || isIp(host) || is.isDnsName(host.replace(/^\*?\./, ''));
}

const entries = is.format(
  'a list of names, addresses and subnets',
  'Write entries such as .example.com, 10.0.0.7 or 10.0.0.0/8. An address cannot have a "*".',
  (text) => {
    const list = text
      .toLowerCase()
      .split(/[\s,]+/)
      .filter(Boolean);
    return list.every(isEntry) ? list : undefined;
  },
);

export const proxy = z.strictObject({
  url: url.describe('For both HTTP and HTTPS.'),
  noProxy: z
    .union([entries, z.array(entries)])
    .optional()
    .describe("Added to the cluster's own addresses and names."),
  username: loginFields.username.optional(),
  password: loginFields.password.optional(),
});

export function readProxy(
  given: z.output<typeof proxy>,
  place: Place,
  cluster: { kubeadm: ClusterConfiguration; addresses: string[] },
  context: FileContext,
): Supply['proxy'] {
  const noProxy = noProxyFor(cluster.kubeadm, cluster.addresses, (given.noProxy ?? []).flat());
  return {
    variables: { HTTP_PROXY: given.url, HTTPS_PROXY: given.url, NO_PROXY: noProxy },
    ...readLogin(given, place, context),
  };
}
