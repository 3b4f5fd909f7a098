// Who holds a kubeconfig, and taking one back. Both read the cluster, so they work from any machine.
import { reasonOf } from '../audit/origin.ts';
import type { Note } from '../cluster/audit.ts';
import { type IssuedKubeconfig, kubeconfigsIn } from '../cluster/grants.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import { certificatesIn } from '../cluster/rotation.ts';
import { listOf, moment } from '../cluster/words.ts';
import { type Serving, serving } from '../inspect/serving.ts';
import { hashOfCa } from '../render/pki/x509.ts';
import { ClusterClient } from './cluster.ts';

type Client = Pick<ClusterClient, 'cluster' | 'read' | 'recordIssue' | 'trail'>;

/** The bindings say what works. The trail adds who issued each, and those that have no binding. */
async function issued(client: Client, { site, server, found }: Serving): Promise<IssuedKubeconfig[]> {
  const now = Date.now();
  const [grants, trail] = await Promise.all([client.read(server, 'listGrants', site), client.trail()]);
  const trusted = certificatesIn(site.ca).map(hashOfCa);
  const retiredAt = found.record?.rotatedAt?.ca ?? 0;
  const all = new Map(kubeconfigsIn(trail.records(), now).map((each) => [each.id, each]));
  for (const grant of grants) all.set(grant.id, { ...all.get(grant.id), ...grant, state: 'active' });
  return [...all.values()].filter(
    ({ expiresAt, ca, issuedAt = 0 }) =>
      expiresAt > now && (ca === undefined ? issuedAt >= retiredAt : trusted.includes(ca)),
  );
}

/** Those that have not expired, and whose CA is still trusted. */
export async function listKubeconfigs(client: Client): Promise<IssuedKubeconfig[]> {
  return issued(client, await serving(client));
}

function irrevocable({ id, user, expiresAt }: IssuedKubeconfig): Problem {
  return {
    name: 'Irrevocable',
    reason: `Kubeconfig ${id} of ${user} has no binding of its own, and works until ${moment(expiresAt)}.`,
    remedy: 'Only `slipway certs rotate ca` ends it sooner.',
  };
}

function boundByName(user: string, bindings: string[]): Problem {
  return {
    name: 'OtherBindings',
    reason: `The certificate still proves the name ${user}, to which these give rights: ${listOf(bindings)}.`,
    remedy: 'Take the name out of them with kubectl.',
  };
}

export interface Revocation {
  revoked: IssuedKubeconfig[];
  /** What of this access is left. */
  problems: Problem[];
  warnings: Problem[];
}

/** `word` is an id, or a user for all of theirs. The binding goes first, so that a full disk cannot keep one alive. */
export async function revokeKubeconfigs(client: Client, word: string, note: Note = {}): Promise<Revocation> {
  reasonOf(note.reason);
  const live = await serving(client);
  const { site, server, found } = live;
  const all = await issued(client, live);
  const [text, lower] = [word.trim(), word.trim().toLowerCase()];
  const named = all.filter(({ id, user }) => id === lower || user.toLowerCase() === lower);
  const users = [...new Set(named.map(({ user }) => user))];
  // Names that differ only in letter case are different users to Kubernetes.
  const chosen = users.length > 1 ? named.filter(({ user }) => user === text) : named;
  if (chosen.length === 0) {
    const reason =
      users.length > 1
        ? `${JSON.stringify(text)} could mean ${users.join(' or ')}.`
        : `No valid kubeconfig has the id or the user ${JSON.stringify(text)}.`;
    throw refusal('Kubeconfig', reason, '`slipway kubeconfig list` shows them.');
  }
  const due = chosen.filter(({ state }) => state === 'active' || state === 'unbound');
  await client.read(
    server,
    'deleteGrants',
    site,
    due.map(({ id }) => id),
  );
  const warnings: Problem[] = [];
  for (const { id, user } of due) {
    await client.recordIssue('kubeconfig', { revoked: id, user }, note, found).catch((error: unknown) => {
      if (!(error instanceof Failure)) throw error;
      warnings.push(...error.problems);
    });
  }
  const user = chosen[0]?.user ?? '';
  const others = await client.read(server, 'bindingsOfUser', site, user);
  const problems = [
    ...chosen.filter(({ state }) => state === 'irrevocable').map(irrevocable),
    ...(others.length > 0 ? [boundByName(user, others)] : []),
  ];
  return { revoked: due.map((each) => ({ ...each, state: 'revoked' })), problems, warnings };
}
