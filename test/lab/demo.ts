// npm run demo: builds a highly available cluster in a lab that stays up, and shows that it works.
import { spawnSync } from 'node:child_process';
import { basename } from 'node:path';
import { buildPrograms } from '../harness/program.ts';
import { callWebFrom, deployWeb } from '../harness/workload.ts';
import { kubeconfigOf, quoted, writeWrappers } from '../harness/wrappers.ts';
import { type Lab, startLab } from './index.ts';
import { listLabs } from './registry.ts';
import { need } from './tools.ts';

const NAME = 'demo';
const LAB = `npm run lab -- --name ${NAME}`;

const heading = (text: string) => console.log(`\n== ${text}`);

const show = (program: string, ...args: string[]) => showExiting(0, program, ...args);

/** Runs a wrapper on this terminal. */
function showExiting(code: number, program: string, ...args: string[]): void {
  const line = [basename(program), ...args].map(quoted).join(' ');
  console.log(`\n$ ${line}`);
  const { status, signal } = spawnSync(program, args, { stdio: 'inherit' });
  if (status !== code) throw new Error(`\`${line}\` ended with ${status ?? signal}.`);
}

const advice = (lab: Lab) => `
The lab stays up. Its folder has the cluster file, and a slipway and a kubectl that can reach its network:

  cd ${quoted(lab.dir)}
  ./slipway status
  ./kubectl get pods --all-namespaces

Try an upgrade. Interrupt it whenever you like, even with kill -9, and run it again:

  ./slipway plan -f upgrade.yaml
  ./slipway apply -f upgrade.yaml
  ./slipway approve -f upgrade.yaml

From the repository:

  ${LAB} ssh 1    # a root shell on the first host
  ${LAB} down     # take it all down`;

let lab: Lab | undefined;
try {
  await need('The demo', 'Linux', 'root', 'apt', 'micromamba');
  if ((await listLabs()).some(({ name }) => name === NAME)) {
    throw new Error(`The demo's lab is already up. To start afresh, take it down first: ${LAB} down`);
  }
  heading('Building Slipway');
  const programs = await buildPrograms(NAME);
  heading('Starting five Debian hosts (the first run also downloads and builds their images)');
  lab = await startLab({ hosts: 5, name: NAME, keep: true });
  const { slipway, kubectl } = await writeWrappers(lab, programs);
  const hosts = { controlPlane: lab.hosts.slice(0, 3), workers: lab.hosts.slice(3) };
  await lab.clusterFile({ ...hosts, version: '1.33.4' });
  await lab.clusterFile({
    ...hosts,
    version: '1.34.3',
    path: 'upgrade.yaml',
    cluster: { rollout: { trial: 'approve' } },
  });

  heading('Creating a cluster of three control-plane hosts and two workers, of which one is switched off');
  const last = hosts.workers[1];
  await last.kill();
  showExiting(3, slipway, 'apply', '--yes');

  heading('Switching it on, and retrying its join');
  await last.boot();
  show(slipway, 'retry');
  show(slipway, 'kubeconfig', '--ttl', '168h', '--out', basename(kubeconfigOf(lab)));
  show(kubectl, 'get', 'nodes');

  heading('Running a Service with two replicas');
  await deployWeb(lab);
  show(kubectl, 'get', 'pods', '--output=wide');
  const { answer } = await callWebFrom(lab, 'n1');
  console.log(`\nA pod on n1 called http://web.default.svc.cluster.local, and ${answer} answered.`);

  heading('Trying Kubernetes 1.34, and taking it back');
  showExiting(6, slipway, 'apply', '-f', 'upgrade.yaml', '--yes');
  show(slipway, 'rollback', '--yes');
  show(slipway, 'status');
} catch (error) {
  console.error(`\n${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
}
if (lab) console.log(advice(lab));
