// Putting a host worker on a host, and taking it off. Installing cannot be an activity: no worker is there yet to run it.
import { Readable } from 'node:stream';
import { z } from 'zod';
import type { Changes, Host } from '../../access/host.ts';
import { HOST_WORKER_UNIT } from '../../cluster/calls.ts';
import { FENCE } from '../../cluster/paths.ts';
import { Failure } from '../../cluster/problem.ts';
import { HOST_WORKER, hostWorkerFiles, nodeCheck, type RuntimeFile, runtimePath } from '../../render/host-worker.ts';
import { runCommand } from '../prepare/mend.ts';
import type { Attempt } from '../runtime/attempt.ts';

const fence = z.object({ epoch: z.int(), attempt: z.int() });

/** With the token that the host already has, so that it shuts out no operation, and yields to any that is at work. */
async function changesOf(host: Host): Promise<Changes> {
  const found = (await host.read([FENCE])).get(FENCE);
  return host.fenced(found ? fence.parse(JSON.parse(found.content)) : { epoch: 0, attempt: 0 });
}

/** A Node that cannot run on the host never takes the place of one that can. */
async function uploadNode(change: Changes, upload: (path: string) => Promise<void>, remedy: string): Promise<void> {
  const [path, draft] = [runtimePath('node'), `${runtimePath('node')}.new`];
  await upload(draft);
  const script = `${nodeCheck(draft)} && mv ${draft} ${path}`;
  const { code, output } = await change.script(script, {}, 60_000);
  if (code === 0) return;
  await change.remove([draft]);
  const reason = 'This Node is past its end of life, or does not run on the host.';
  throw new Failure('refused', { name: 'NodeRuntime', reason, remedy, evidence: output.split('\n').filter(Boolean) });
}

/** Gives what it changed. It restarts the worker only if the one that runs was started with something else. */
export async function installHostWorker(
  host: Host,
  settings: object,
  runtime: (RuntimeFile & { content: Uint8Array })[],
  nodeRemedy: string,
): Promise<string[]> {
  const { stamp, files } = hostWorkerFiles(settings, runtime);
  const [change, digests, found, service] = await Promise.all([
    changesOf(host),
    host.digests(runtime.map(({ name }) => runtimePath(name))),
    host.read([HOST_WORKER.started, ...files.map(({ path }) => path)]),
    host.service(HOST_WORKER_UNIT),
  ]);
  const programs = runtime.filter(({ name, sha256 }) => digests.get(runtimePath(name)) !== sha256);
  for (const { name, sha256, content } of programs) {
    const upload = (path: string) => change.upload({ path, mode: 0o755, sha256 }, Readable.from([content]));
    await (name === 'node' ? uploadNode(change, upload, nodeRemedy) : upload(runtimePath(name)));
  }
  const stale = files.filter(({ path, content, mode }) => {
    return found.get(path)?.content !== content || found.get(path)?.mode !== mode;
  });
  if (stale.length > 0) await change.write(stale);

  const changed = [...programs.map(({ name }) => runtimePath(name)), ...stale.map(({ path }) => path)];
  const isCurrent = service.active && service.enabled && found.get(HOST_WORKER.started)?.content.trim() === stamp;
  if (isCurrent && changed.length === 0) return [];
  await change.service(HOST_WORKER_UNIT, 'restart');
  return [...changed, HOST_WORKER_UNIT];
}

export async function uninstallHostWorker(host: Host): Promise<string[]> {
  const { programs, configuration, cache, wanted, unit } = HOST_WORKER;
  const [service, ...folders] = await Promise.all([
    host.service(HOST_WORKER_UNIT),
    host.list(programs),
    host.list(configuration),
  ]);
  if (!service.exists && !service.active && folders.flat().length === 0) return [];
  const change = await changesOf(host);
  await change.service(HOST_WORKER_UNIT, 'stop');
  await change.remove([wanted, unit, configuration, programs, cache]);
  await change.script('systemctl daemon-reload', {}, 60_000);
  return [HOST_WORKER_UNIT, configuration, programs];
}

/** Long enough for a worker that wipes its own host to answer, and to take the operation's last records. */
const LINGER_SECONDS = 120;

/** For a wiped host. A worker that is installed again meanwhile is left running. */
export async function retireHostWorker(at: Attempt): Promise<void> {
  const { programs, configuration, settings, cache, wanted, unit } = HOST_WORKER;
  if ((await at.host.list(configuration)).length === 0) return;
  const stop = `[ -e ${settings} ] || { systemctl stop ${HOST_WORKER_UNIT}; systemctl daemon-reload; }`;
  if (at.contact.queue === undefined) await at.change.service(HOST_WORKER_UNIT, 'stop');
  else {
    const script = `systemd-run -q --collect --on-active=${LINGER_SECONDS} --timer-property=AccuracySec=1s sh -c "$STOP"`;
    const failure = { name: 'HostWorker', reason: 'The host worker could not be told to end.', remedy: 'Retry.' };
    await runCommand(at, { script, env: { STOP: stop }, failure });
  }
  await at.change.remove([wanted, unit, programs, cache, configuration]);
  at.did(`removed ${HOST_WORKER_UNIT}`);
}
