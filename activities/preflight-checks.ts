import type { Host } from '../access/host.ts';
import { type Candidate, criSocketOf, type Finding, judgeHost, type Probes } from '../cluster/gates/preflight.ts';
import { messageOf } from '../cluster/problem.ts';
import { ownsRuntime, settingsNotApplied } from './prepare/record.ts';

/** Every check of one host. It only reads. */
export async function preflightFindings(host: Host, candidate: Candidate): Promise<Finding[]> {
  if (!candidate.facts.root) return judgeHost(candidate, { unreachablePeers: [] });
  const [runtimeFailure, peers, unreachableEndpoint, etcdData, unappliedSettings] = await Promise.all([
    askRuntime(host, candidate),
    tryPeers(host, candidate),
    tryEndpoint(host, candidate),
    findEtcdData(host, candidate),
    settingsNotApplied(host, candidate.settings, candidate.spec),
  ]);
  return judgeHost(candidate, { runtimeFailure, ...peers, unreachableEndpoint, etcdData, unappliedSettings });
}

async function askRuntime(host: Host, { spec, facts }: Candidate): Promise<Probes['runtimeFailure']> {
  const socket = criSocketOf(spec, facts);
  if (socket === undefined) return undefined;
  try {
    await host.runtime(socket).version();
    return undefined;
  } catch (error) {
    // A lost connection is no finding about the runtime: then this read rejects too, and the step is tried again.
    const found = await host.groundwork([], []);
    return ownsRuntime(spec, found) ? undefined : { socket, error: messageOf(error) };
  }
}

async function tryPeers(
  host: Host,
  { spec, peers, ours }: Candidate,
): Promise<Pick<Probes, 'unreachablePeers' | 'clusterExists'>> {
  const targets = peers
    .filter(({ address }) => address !== spec.address)
    .map(({ address, bindPort }) => ({ host: address, port: bindPort }));
  const answers = await Promise.all(targets.map((target) => host.probe(target.host, target.port)));
  const unreachablePeers = targets.filter((_, index) => answers[index] === 'unreachable');
  return { unreachablePeers, clusterExists: ours || answers.includes('open') };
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
