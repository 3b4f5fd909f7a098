// One object of the cluster. A node also gets what the API does not know of it.
import type { ClusterReader } from '../../activities/runtime/contract.ts';
import { kindsOf } from '../../audit/filter.ts';
import { Trail } from '../../audit/history.ts';
import { canonicalIp, isIp } from '../../cluster/net.ts';
import { Failure, refusal } from '../../cluster/problem.ts';
import type { Member } from '../../cluster/records.ts';
import { isControlPlane } from '../../cluster/site.ts';
import type { HostSpec } from '../../cluster/spec.ts';
import { etcdMemberAt } from '../../cluster/survey.ts';
import { moment } from '../../cluster/words.ts';
import { type Serving, serving } from '../serving.ts';
import { age, type Description, type Fact, fact, section } from './description.ts';
import type { Subject } from './kinds.ts';

const OPERATIONS_SHOWN = 5;
const NAMESPACES_SHOWN = 5;
/** A node is most often described when its host is in trouble, so one failed read must not hide the rest. */
async function orUnknown(label: string, values: Promise<string[]>): Promise<Fact[]> {
  try {
    return fact(label, await values);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return fact(label, `unknown: ${error.message}`);
  }
}

function etcdMemberText({ found, site }: Serving, host: Member): string | undefined {
  if (!isControlPlane(host)) return undefined;
  if (site.settings.kubeadm.etcd.external) return 'none: etcd is external';
  if (!found.etcd) return 'unknown: no member answers';
  const member = etcdMemberAt(found.etcd, host.address);
  if (!member) return 'none';
  const role = member.learner ? 'learner' : member.leader ? 'leader' : 'voter';
  return `${BigInt(member.id).toString(16)} (${role}, ${member.healthy ? 'healthy' : 'not healthy'})`;
}

/** Soonest first. */
async function expiries({ read }: ClusterReader, { site }: Serving, host: HostSpec): Promise<string[]> {
  const now = Date.now();
  return (await read(host, 'readExpiries', site, host))
    .sort((a, b) => (a.expiresAt ?? 0) - (b.expiresAt ?? 0))
    .map(({ name, expiresAt, fault }) => {
      if (expiresAt === undefined) return `${name} ${fault}`;
      return `${name} ${moment(expiresAt)} (${expiresAt > now ? `in ${age(expiresAt - now)}` : 'expired'})`;
    });
}

async function operations(client: ClusterReader, address: string): Promise<string[]> {
  return (await Trail.of(client))
    .records({ hosts: [address] })
    .slice(0, OPERATIONS_SHOWN)
    .map((record) => {
      const parked = record.steps.find(({ host, state }) => host === address && state === 'parked');
      const outcome = `${record.outcome}${parked ? `, this host at ${parked.phase}` : ''}`;
      return `${record.id} ${kindsOf(record).join('/')} by ${record.actor.name}: ${outcome}`;
    });
}

async function hostFacts(client: ClusterReader, through: Serving, member: Member): Promise<Fact[]> {
  const listed = client.cluster.hosts.find(({ address }) => address === member.address);
  const later = await Promise.all([
    listed ? orUnknown('Certificates', expiries(client, through, { ...listed, role: member.role })) : [],
    orUnknown('Last Operations', operations(client, member.address)),
  ]);
  return section(
    'Slipway',
    fact('Host', `${member.address} (${member.role}${listed ? '' : ', not in the cluster file'})`),
    fact('Joined', member.joined),
    fact('Pool', listed?.pool),
    fact('Hold', listed?.hold),
    fact('etcd Member', etcdMemberText(through, member)),
    ...later,
  );
}

function notFound({ kind, name, namespace }: Subject, elsewhere: string[], { found }: Serving): Failure {
  const choices = elsewhere.slice(0, NAMESPACES_SHOWN).map((each) => `-n ${each}`);
  const nodes = found.nodes?.map((node) => node.name) ?? [];
  let remedy = `Check the name; \`kubectl get ${kind.toLowerCase()}${namespace ? ' -A' : ''}\` lists them.`;
  if (choices.length > 0) remedy = `Another namespace has one: add ${choices.join(' or ')}.`;
  if (kind === 'Node' && nodes.length > 0 && nodes.length <= 20) remedy = `The nodes are ${nodes.join(', ')}.`;
  const reason = `There is no ${kind} ${name}${namespace ? ` in namespace ${namespace}` : ''}.`;
  return refusal('NotFound', reason, remedy);
}

/** A node may be given by its host's address. A host whose Node has not registered is described all the same. */
async function describeNode(client: ClusterReader, through: Serving, given: string): Promise<Description> {
  const { found, server, site } = through;
  const address = isIp(given) ? canonicalIp(given) : undefined;
  const member = found.record?.members.find((each) => each.name === given || each.address === address);
  const name = member?.name ?? found.nodes?.find(({ addresses }) => address && addresses.includes(address))?.name;
  const subject: Subject = { kind: 'Node', name: name ?? given };
  const [answer, own] = await Promise.all([
    client.read(server, 'describeObject', site, subject),
    member ? hostFacts(client, through, member) : fact('Slipway', 'it does not manage this node'),
  ]);
  if ('description' in answer) return { ...answer.description, facts: [...answer.description.facts, ...own] };
  if (!member) throw notFound(subject, [], through);
  return { ...subject, facts: [...fact('Name', member.name), ...fact('Status', 'not registered'), ...own], events: [] };
}

export async function describe(client: ClusterReader, subject: Subject): Promise<Description> {
  const through = await serving(client);
  if (subject.kind === 'Node') return describeNode(client, through, subject.name);
  const answer = await client.read(through.server, 'describeObject', through.site, subject);
  if ('description' in answer) return answer.description;
  throw notFound(subject, answer.elsewhere, through);
}
