import type { Host } from '../../access/host.ts';
import { CNI_PLUGINS } from '../../cluster/facts.ts';
import { isContainerd1 } from '../../cluster/gates/preflight-probes.ts';
import { type Candidate, criSocketOf, type Finding, judgeHost, type Probes } from '../../cluster/gates/preflight.ts';
import { messageOf } from '../../cluster/problem.ts';
import { runtimePlugins } from '../prepare/plugin-folders.ts';
import { ownsRuntime, settingsNotApplied } from '../prepare/record.ts';

/** Every check of one host. It only reads. */
export async function preflightFindings(host: Host, candidate: Candidate): Promise<Finding[]> {
  if (!candidate.facts.root) return judgeHost(candidate, { unreachablePeers: [] });
  const [runtime, peers, unreachableEndpoint, etcdData, unappliedSettings] = await Promise.all([
    askRuntime(host, candidate),
    tryPeers(host, candidate),
    tryEndpoint(host, candidate),
    findEtcdData(host, candidate),
    settingsNotApplied(host, candidate.settings, candidate.spec),
  ]);
  return judgeHost(candidate, { ...runtime, ...peers, unreachableEndpoint, etcdData, unappliedSettings });
}

async function askRuntime(host: Host, { settings, spec, facts }: Candidate): Promise<Partial<Probes>> {
  const socket = criSocketOf(spec, facts);
  if (socket === undefined) return {};
  const isOwn = async () => ownsRuntime(settings, spec, await host.baseline([], []));
  let runtime;
  try {
    runtime = await host.runtime(socket).version();
  } catch (error) {
    // A lost connection is no finding about the runtime: then this read rejects too, and the step is tried again.
    return (await isOwn()) ? {} : { runtimeFailure: { socket, error: messageOf(error) } };
  }
  const { systemdCgroup } = isContainerd1(runtime) && !(await isOwn()) ? await host.runtime(socket).settings() : {};
  const unusual = !spec.prepare && facts.cniPlugins.length < CNI_PLUGINS.length;
  return { runtime, systemdCgroup, pluginsElsewhere: unusual && (await runtimePlugins(host, socket)).complete };
}

async function tryPeers(
  host: Host,
  { spec, peers, ours, firewalled = [] }: Candidate,
): Promise<Pick<Probes, 'unreachablePeers' | 'clusterExists'>> {
  const others = peers.filter(({ address }) => address !== spec.address);
  const { unreachable, open } = await probePeers(host, others);
  return {
    unreachablePeers: unreachable.filter((peer) => !firewalled.includes(peer.host)),
    clusterExists: ours || open,
  };
}

/** At the ports of their API servers. */
export async function probePeers(host: Host, peers: Candidate['peers']) {
  const targets = peers.map(({ address, bindPort }) => ({ host: address, port: bindPort }));
  const answers = await Promise.all(targets.map((target) => host.probe(target.host, target.port)));
  return {
    unreachable: targets.filter((_, index) => answers[index] === 'unreachable'),
    open: answers.includes('open'),
  };
}

async function tryEndpoint(
  host: Host,
  { settings, endpoint, peers }: Candidate,
): Promise<Probes['unreachableEndpoint']> {
  if (settings.virtualIp) return undefined;
  if (peers.some(({ address, bindPort }) => address === endpoint.host && bindPort === endpoint.port)) return undefined;
  return (await host.probe(endpoint.host, endpoint.port)) === 'unreachable' ? endpoint : undefined;
}

async function findEtcdData(host: Host, { settings, ours }: Candidate): Promise<Probes['etcdData']> {
  if (ours || settings.kubeadm.etcd.external) return undefined;
  const { dataDir } = settings.kubeadm.etcd.local;
  // A fresh disk mounted there has a lost+found.
  return (await host.list(dataDir)).some((name) => name !== 'lost+found') ? dataDir : undefined;
}
