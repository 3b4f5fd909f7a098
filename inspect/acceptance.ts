// A short acceptance test of a live cluster.
import { randomBytes } from 'node:crypto';
import type { ClusterReader } from '../activities/runtime/contract.ts';
import { CHECK_IMAGE, MOST_NODES, sampleOf, type TestResult } from '../cluster/acceptance.ts';
import { some } from '../cluster/lists.ts';
import { Failure, type Problem, refusal } from '../cluster/problem.ts';
import type { LiveNode } from '../cluster/survey.ts';
import { serving } from './serving.ts';

export interface Acceptance {
  ok: boolean;
  /** The names of those that were tried. */
  nodes: string[];
  tests: TestResult[];
  warnings: Problem[];
}

/** Without `words`, all of them or a sample. */
function nodesToCheck(all: LiveNode[], words: string[]): LiveNode[] {
  if (all.length === 0) throw refusal('Check', 'The cluster has no nodes.', '`slipway status` says why.');
  const named = words.map((word) => {
    const node = all.find(({ name, addresses }) => [name, ...addresses].includes(word.toLowerCase()));
    if (node) return node;
    throw refusal(
      'Check',
      `There is no node ${word}.`,
      `The nodes are ${some(
        all.map(({ name }) => name),
        MOST_NODES,
      )}.`,
    );
  });
  const nodes = words.length > 0 ? [...new Set(named)] : sampleOf(all, Math.random());
  if (nodes.length <= MOST_NODES) return nodes;
  throw refusal('Check', `One check takes at most ${MOST_NODES} nodes.`, 'Run it several times.');
}

/** `stopped` ends it early. Either way it clears its pods away. */
export async function checkCluster(
  client: ClusterReader,
  words: string[],
  stopped: <T>(work: Promise<T>) => Promise<T>,
): Promise<Acceptance> {
  const { found, site, server } = await stopped(serving(client));
  const nodes = nodesToCheck(found.nodes ?? [], words);
  const namespace = `slipway-check-${randomBytes(4).toString('hex')}`;
  const image = client.cluster.checkImage ?? CHECK_IMAGE;
  const warnings: Problem[] = [];
  const end = () =>
    client.read(server, 'endAcceptance', site, namespace).catch((error: unknown) => {
      if (!(error instanceof Failure)) throw error;
      warnings.push(...error.problems);
    });
  const tests = await stopped(client.read(server, 'runAcceptance', site, { namespace, image, nodes })).finally(end);
  const ok = tests.every(({ problems }) => problems.length === 0);
  return { ok, nodes: nodes.map(({ name }) => name), tests, warnings };
}
