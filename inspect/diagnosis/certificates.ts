import { moment } from '../../cluster/words.ts';
import { noticeOf } from '../overview.ts';
import {
  type ClusterState,
  DEPENDANTS,
  type Effect,
  type ExaminedHost,
  type Part,
  type Symptom,
} from './examination.ts';

/** What stops working with each file. admin.conf stops nothing. */
const USERS: [path: RegExp, parts: Part[]][] = [
  [/\/etcd\/(ca|server|peer)\.crt$/, ['etcd']],
  [/\/(ca|apiserver|apiserver-etcd-client)\.crt$/, ['kube-apiserver']],
  [/\/controller-manager\.conf$/, ['kube-controller-manager']],
  [/\/scheduler\.conf$/, ['kube-scheduler']],
  [/\/(ca\.crt|kubelet-client-current\.pem)$/, ['kubelet']],
];

const RENEW = 'Run `slipway certs renew`. It needs no API server.';
const REMEDIES = {
  authority: 'Run `slipway certs rotate ca`.',
  external: "Put a new file from the external etcd's issuer in its place, and run `slipway apply`.",
  leaf: RENEW,
  kubeconfig: RENEW,
  kubelet: RENEW,
};

function effectsOf(files: { path: string; type: string }[]): Effect[] {
  const used = USERS.filter(([pattern]) => files.some(({ path }) => pattern.test(path)));
  const parts = used.flatMap(([, users]) => users);
  if (files.some(({ type }) => type === 'external')) parts.push('kube-apiserver');
  return parts.flatMap((part) => [part, ...DEPENDANTS[part]]);
}

/** One sign for all the files of a kind: they are issued together, and so they expire together. */
export function certificateSigns({ examination }: ExaminedHost, { now }: ClusterState): Symptom[] {
  const certificates = examination?.certificates ?? [];
  const dated = certificates
    .flatMap(({ expiresAt, ...file }) => (expiresAt === undefined ? [] : [{ ...file, expiresAt }]))
    .sort((a, b) => a.expiresAt - b.expiresAt);

  function about(files: typeof dated, verb: string, sign: Omit<Symptom, 'reason' | 'remedy'>): Symptom[] {
    const [first, ...more] = files.map(({ path, expiresAt }) => `${path} ${verb} at ${moment(expiresAt)}`);
    if (first === undefined) return [];
    const reason = `The certificate ${first}${more.length > 0 ? `, and ${more.length} more` : ''}.`;
    const remedy = [...new Set(files.map(({ type }) => REMEDIES[type]))].join(' ');
    return [{ ...sign, reason, remedy, evidence: sign.warning ? [] : more }];
  }

  const expired = dated.filter(({ expiresAt }) => expiresAt <= now);
  const soon = dated.filter(({ expiresAt, type }) => expiresAt > now && expiresAt < now + noticeOf(type));
  const unread = certificates.filter(({ expiresAt }) => expiresAt === undefined).map(({ path }) => path);
  const lost: Symptom = {
    name: 'CertificateUnreadable',
    reason: `Missing, or holding no certificate: ${unread.join(', ')}.`,
    remedy: 'Run `slipway plan`, which shows whether `apply` would write it anew.',
    warning: true,
  };
  return [
    ...about(expired, 'expired', { name: 'CertificateExpired', explains: effectsOf(expired) }),
    ...about(soon, 'expires', { name: 'CertificateExpiring', warning: true }),
    ...(unread.length > 0 ? [lost] : []),
  ];
}
