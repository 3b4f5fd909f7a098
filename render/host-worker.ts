// A host worker as a systemd service, and the script with which cloud-init installs one.
import { createHash } from 'node:crypto';
import { HOST_WORKER_UNIT } from '../cluster/calls.ts';
import { shellWord } from '../cluster/shell-word.ts';

/** The worker mostly waits, so its memory matters and its speed does not. */
const SMALL_HEAP = '--max-semi-space-size=2 --optimize-for-size --no-opt --no-maglev';

/** None of these is among what `reset` deletes, so the worker lives to report a wipe. */
export const HOST_WORKER = {
  programs: '/opt/slipway-worker',
  configuration: '/etc/slipway-worker',
  settings: '/etc/slipway-worker/worker.json',
  cache: '/var/cache/slipway-worker',
  unit: `/etc/systemd/system/${HOST_WORKER_UNIT}`,
  wanted: `/etc/systemd/system/multi-user.target.wants/${HOST_WORKER_UNIT}`,
  /** The stamp of what the running worker was started with. */
  started: '/run/slipway-worker/stamp',
};

export interface RuntimeFile {
  name: 'node' | 'bridge.node' | 'worker.cjs';
  sha256: string;
}

/** Those of 22 and later, but for the odd ones, which never had long-term support. */
const SUPPORTED_NODE = '^v(2[246-9]|[3-9][0-9])[.]';
export const isSupportedNode = (version: string) => new RegExp(SUPPORTED_NODE).test(version);

/** A shell command that fails, saying why, unless this program runs and is a supported Node. */
export const nodeCheck = (path: string) =>
  `{ ${path} --version | grep -E '${SUPPORTED_NODE}' >/dev/null || { echo "Node $(${path} --version) does not run here, or is past its end of life." >&2; false; }; }`;

export const runtimePath = (name: RuntimeFile['name']) => `${HOST_WORKER.programs}/${name}`;
/** Its name on a web server, where the files of several releases can lie side by side. */
export const publishedName = ({ name, sha256 }: RuntimeFile) => `${sha256.slice(0, 16)}-${name}`;

/** The settings hold a random key, so the stamp tells nothing of them. */
export function hostWorkerFiles(settings: object, runtime: RuntimeFile[]) {
  const content = `${JSON.stringify(settings, undefined, 2)}\n`;
  const stamp = createHash('sha256')
    .update([content, ...runtime.map(({ sha256 }) => sha256), unitText('')].join())
    .digest('hex');
  const files = [
    { path: HOST_WORKER.settings, content, mode: 0o600 },
    { path: HOST_WORKER.unit, content: unitText(stamp), mode: 0o644 },
  ];
  return { stamp, files };
}

function unitText(stamp: string): string {
  const { configuration, settings, cache, started } = HOST_WORKER;
  return `# Written by Slipway. It depends on neither the container runtime nor the kubelet, as it restarts both.
# It has no sandbox either: a mount namespace of its own would hide the host's mounts from it.
[Unit]
Description=Slipway host worker
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-${configuration}/environment
RuntimeDirectory=slipway-worker
CacheDirectory=slipway-worker
ExecStartPre=/bin/sh -c 'echo ${stamp} >${started}'
ExecStart=${runtimePath('node')} ${SMALL_HEAP} ${runtimePath('worker.cjs')} ${settings} ${cache}
Restart=always
RestartSec=2
TimeoutStopSec=10
OOMScoreAdjust=-500

[Install]
WantedBy=multi-user.target
`;
}

/**
 * A shell script, which cloud-init takes as user data and anything else can run as root. Nothing is replaced until
 * every file has arrived with its checksum, and running it again updates the worker.
 */
export function bundleScript(settings: object, runtime: RuntimeFile[], url: string): string {
  const { programs } = HOST_WORKER;
  const source = (file: RuntimeFile) => shellWord(`${url.replace(/\/+$/, '')}/${publishedName(file)}`);
  const written = hostWorkerFiles(settings, runtime).files.map(
    ({ path, content, mode }) => `put ${path} ${mode.toString(8)} <<'END'\n${content}END`,
  );
  return `#!/bin/sh
# Installs Slipway's host worker (bundle format 1). It holds this host's keys: keep it secret.
set -eu
umask 077
has() { [ -f "$1" ] && echo "$2  $1" | sha256sum --check --status; }
get() {
  rm -f "$1.new"
  if has "$1" "$2"; then return; fi
  curl --fail --silent --show-error --location --retry 10 --retry-connrefused --output "$1.new" "$3"
  has "$1.new" "$2" || { echo "$3 does not have the SHA-256 $2." >&2; exit 1; }
}
put() { cat >"$1.new"; chmod "$2" "$1.new"; sync -d "$1.new"; mv "$1.new" "$1"; }
mkdir -p ${programs} ${HOST_WORKER.configuration}
cd ${programs}
${runtime.map((file) => `get ${file.name} ${file.sha256} ${source(file)}`).join('\n')}
if [ -f node.new ]; then chmod 755 node.new; ${nodeCheck('./node.new')} || exit 1; fi
for file in ${runtime.map(({ name }) => name).join(' ')}; do
  if [ -f "$file.new" ]; then chmod 755 "$file.new"; sync -d "$file.new"; mv "$file.new" "$file"; fi
done
${written.join('\n')}
systemctl daemon-reload
systemctl enable --quiet ${HOST_WORKER_UNIT}
systemctl restart --no-block ${HOST_WORKER_UNIT}
`;
}
