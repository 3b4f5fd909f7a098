// `etcd.external`: kubeadm's rules for it, and that its files are none that Slipway writes.
import { posix } from 'node:path';
import { z } from 'zod';
import { splitHostPort } from '../cluster/net.ts';
import { isWithin, KUBELET_DIR, MANIFESTS, STATE } from '../cluster/paths.ts';
import type { ExternalEtcd } from '../cluster/spec.ts';
import { type Place, quoted } from './diagnostic.ts';
import * as is from './formats.ts';

const url = is.format(
  'the URL of an etcd member',
  'Give one a list item, with its scheme and port: https://10.0.0.5:2379.',
  (text) => {
    const [, scheme, authority = ''] = /^(https?):\/\/([^/]+)\/?$/i.exec(text) ?? [];
    const valid = is.endpoint.safeParse(authority).data === authority && splitHostPort(authority).port !== undefined;
    return scheme !== undefined && valid ? `${scheme.toLowerCase()}://${authority}` : undefined;
  },
);

export const externalEtcd = is.section({
  endpoints: z.array(url),
  httpEndpoints: z.array(is.word),
  caFile: is.absolutePath,
  certFile: is.absolutePath,
  keyFile: is.absolutePath,
});

const FILES = ['caFile', 'certFile', 'keyFile'] as const;
const OWN_NAME = /^(ca|sa|apiserver|apiserver-kubelet-client|front-proxy-ca|front-proxy-client)\.(crt|key|pub)$/;

function isSlipways(path: string, certificatesDir: string): boolean {
  const { dir, base } = posix.parse(posix.resolve(path));
  return (
    (dir === certificatesDir && OWN_NAME.test(base)) ||
    [KUBELET_DIR, MANIFESTS, STATE].some((folder) => isWithin(dir, folder))
  );
}

/** `etcd` is the place of that field in ClusterConfiguration. */
export function readExternalEtcd(
  given: z.output<typeof externalEtcd> | undefined,
  certificatesDir: string,
  etcd: Place,
): { external?: ExternalEtcd } {
  if (!given) return {};
  const place = etcd.at('external');
  const { endpoints = [], httpEndpoints: _, ...files } = given;
  const lacks = (field: keyof ExternalEtcd, message: string, fix: string) => {
    if (given[field] === undefined) place.at(field).error(message, fix);
  };
  if (etcd.at('local').value !== undefined) {
    etcd.at('local').error('etcd is either local or external.', 'Remove one of the two.');
  }
  if (endpoints.length === 0 && place.at('endpoints').children.size === 0) {
    place.at('endpoints').error('An external etcd needs an endpoint.', 'List the client URL of each member.');
  }
  const secure =
    FILES.some((field) => files[field] !== undefined) || endpoints.some((each) => each.startsWith('https'));
  for (const [index, endpoint] of endpoints.entries()) {
    const at = place.at('endpoints', index);
    if (endpoints.indexOf(endpoint) < index) at.error(`${quoted(endpoint)} is listed twice.`, 'Remove one.');
    if (endpoint.startsWith('https')) continue;
    if (secure) at.error('This endpoint has no TLS, but the rest of etcd.external has.', 'Use https://.');
    else at.warn('Without TLS, whoever reaches etcd can read and change the whole cluster.', 'Use https://.');
  }
  if (secure) lacks('caFile', "TLS needs etcd's CA.", 'Give the path of its certificate on the control-plane hosts.');
  if (files.certFile !== undefined) lacks('keyFile', 'certFile needs its key.', 'Give both, or neither.');
  if (files.keyFile !== undefined) lacks('certFile', 'keyFile needs its certificate.', 'Give both, or neither.');
  for (const field of FILES) {
    const path = files[field];
    if (path === undefined || !isSlipways(path, certificatesDir)) continue;
    place
      .at(field)
      .error(
        `Slipway writes or deletes ${quoted(path)}.`,
        `Keep the file elsewhere, such as in ${certificatesDir}/etcd.`,
      );
  }
  return { external: { endpoints, ...files } };
}
