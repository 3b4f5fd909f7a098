// `slipway check`. It takes no lock, and touches nothing outside a namespace of its own.
import type { TestName, TestResult } from '../../cluster/acceptance.ts';
import { Failure, type Problem, refusal } from '../../cluster/problem.ts';
import type { Site } from '../../cluster/site.ts';
import type { LiveNode } from '../../cluster/survey.ts';
import type { Attempt } from '../runtime/attempt.ts';
import { apiOf } from '../runtime/clients.ts';
import { checkObjects } from './objects.ts';
import { clearAway, deleteLeftovers, startPod } from './pods.ts';
import * as tests from './tests.ts';

/** A test that needs another is run only where that one has passed, so that each fault is told once, by its cause. */
export async function runAcceptance(
  at: Attempt,
  site: Site,
  { namespace, image, nodes }: { namespace: string; image: string; nodes: LiveNode[] },
): Promise<TestResult[]> {
  const api = await apiOf(at, site);
  const results: TestResult[] = [];
  const hostOf = (name: string) => nodes.find((node) => node.name === name)?.addresses[0];

  /** Gives the subjects that pass. */
  async function test<T extends { name: string }>(
    name: TestName,
    subjects: T[],
    attempt: (subject: T) => Promise<void>,
  ): Promise<T[]> {
    const found = await Promise.all(
      subjects.map((subject) =>
        attempt(subject).then(
          (): Problem[] => [],
          (error: unknown) => {
            if (!(error instanceof Failure)) throw error;
            return error.problems.map((problem) => ({ ...problem, host: hostOf(subject.name) }));
          },
        ),
      ),
    );
    results.push({ name, tried: subjects.length, problems: found.flat() });
    return subjects.filter((_, index) => found[index]?.length === 0);
  }

  await deleteLeftovers(api);
  for (const object of checkObjects(namespace)) await api.apply(object);
  const wanted = nodes.map((node): LiveNode & tests.CheckPod => ({ ...node, namespace, addresses: [] }));
  const pods = await test('pods', wanted, async (pod) => {
    if (!pod.ready) throw refusal('NodeNotReady', `${pod.name} is not Ready.`, '`slipway status` says why.');
    pod.addresses = await startPod(at, api, namespace, pod.name, image);
  });
  const heard = await test('logs', pods, (pod) => tests.logs(api, pod));
  const usable = await test('exec', heard, (pod) => tests.exec(api, pod));
  const connected = await test('network', usable, (pod) => tests.network(api, pod, pods));
  const served = await test('service', connected, (pod) => tests.service(api, pod));
  await test('dns', served, (pod) => tests.dns(api, pod, site.settings.kubeadm.networking.dnsDomain));
  const aggregated = (await tests.aggregatedApis(api)).map((each) => ({ ...each, name: '' }));
  await test('aggregation', aggregated, (each) => tests.aggregation(api, each));
  return results;
}

export async function endAcceptance(at: Attempt, site: Site, namespace: string): Promise<void> {
  await clearAway(at, await apiOf(at, site), namespace);
}
