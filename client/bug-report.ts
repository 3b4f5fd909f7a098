// What `status --bundle` writes. Whatever cannot be had is listed in the index, and stops nothing.
import { readFile } from 'node:fs/promises';
import { posix } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { createGzip } from 'node:zlib';
import tar from 'tar-stream';
import type { Evidence } from '../activities/diagnosis/evidence.ts';
import { scrubText, scrubValue, scrubYaml } from '../activities/diagnosis/scrub.ts';
import { membersOf } from '../cluster/members.ts';
import { messageOf } from '../cluster/problem.ts';
import { privateValuesIn, withoutValues } from '../cluster/redact.ts';
import { isControlPlane } from '../cluster/site.ts';
import type { Survey } from '../cluster/survey.ts';
import { type Status, statusOf } from '../inspect/status.ts';
import { eachHost } from '../inspect/survey.ts';
import manifest from '../package.json' with { type: 'json' };
import type { ClusterClient } from './cluster.ts';

const MOST_HOSTS = 50;
const MOST_RECORDS = 50;
const FOLDER = 'slipway-bundle';

export interface BugReport {
  status: Status;
  /** A gzipped tar. */
  archive: Buffer;
  /** What it lacks, each with why. */
  gaps: string[];
}

const jsonFile = (name: string, value: unknown) => ({
  name,
  content: `${JSON.stringify(scrubValue(value), null, 2)}\n`,
});

function attempt(what: string, gather: Promise<Evidence>): Promise<Evidence> {
  return gather.catch((error: unknown) => ({ files: [], gaps: [`${what}: ${scrubText(messageOf(error))}`] }));
}

/** The control plane first, then the hosts that have findings. */
async function fromHosts(client: ClusterClient, survey: Survey, { findings }: Status): Promise<Evidence[]> {
  const nodes = new Map(membersOf(client.cluster, survey).map(({ node }) => [node.address, node]));
  const unhealthy = new Set(findings.map(({ host }) => host));
  const urgency = ({ spec }: Survey['hosts'][number]) =>
    isControlPlane(spec) ? 2 : Number(unhealthy.has(spec.address));
  const answered = survey.hosts.filter(({ seen }) => seen).sort((a, b) => urgency(b) - urgency(a));
  const site = client.site(survey);
  const parts = await eachHost(answered.slice(0, MOST_HOSTS), async ({ spec: { address }, seen }) => {
    const node = nodes.get(address);
    const { files, gaps } = node
      ? await attempt('logs and files', client.read(node, 'collectEvidence', site, node))
      : { files: [], gaps: ['it is no member of the cluster'] };
    // A host names its own files, and must not name one outside its folder.
    const inFolder = (name: string) => `hosts/${address.replaceAll(':', '-')}${posix.resolve('/', name)}`;
    return {
      files: [jsonFile('facts.json', seen?.facts), ...files].map((file) => ({ ...file, name: inFolder(file.name) })),
      gaps: gaps.map((gap) => `${address}: ${gap}`),
    };
  });
  const silent = survey.hosts.filter(({ seen }) => !seen).map(({ spec }) => `${spec.address}: it could not be read`);
  const beyond = answered.length - MOST_HOSTS;
  const cut = beyond > 0 ? [`${beyond} more hosts: a bundle holds the logs of ${MOST_HOSTS}`] : [];
  return [...parts, { files: [], gaps: [...silent, ...cut] }];
}

/** `file` is the cluster file that the client was opened on. */
export async function bugReportOf(client: ClusterClient, file: string): Promise<BugReport> {
  const found = client.survey();
  const only = (one: Evidence['files'][number]) => ({ files: [one], gaps: [] });
  const text = readFile(file, 'utf8');
  const [status, history, clusterFile] = await Promise.all([
    statusOf(client, found),
    attempt(
      'history',
      client.history().then((all) => only(jsonFile('history.json', all.slice(0, MOST_RECORDS)))),
    ),
    attempt(
      file,
      text.then((yaml) => only({ name: 'cluster.yaml', content: scrubYaml(yaml) })),
    ),
  ]);
  const parts = [
    only(jsonFile('status.json', status)),
    clusterFile,
    history,
    ...(await fromHosts(client, await found, status)),
  ];
  const gaps = parts.flatMap((part) => part.gaps);
  const index = { format: 1, cluster: status.cluster, release: manifest.version, takenAt: Date.now(), gaps };
  // A component may have logged a value that it was given.
  const values = privateValuesIn(await text.catch(() => ''));
  const pack = tar.pack();
  for (const { name, content } of [jsonFile('bundle.json', index), ...parts.flatMap(({ files }) => files)]) {
    pack.entry(
      { name: `${FOLDER}/${name}`, mode: 0o600 },
      name.endsWith('.log') ? withoutValues(content, values) : content,
    );
  }
  pack.finalize();
  return { status, gaps, archive: await buffer(pack.pipe(createGzip())) };
}
