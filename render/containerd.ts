// The unit and settings of a containerd that Slipway has installed.
import { apiRootOf, hostOfUrl, registryAt } from '../cluster/image.ts';
import type { Registry } from '../cluster/sources.ts';
import type { Settings } from '../cluster/spec.ts';
import { atLeast, imagesOf } from '../cluster/versions.ts';
import type { File } from './output.ts';
import { stampPath } from './stamp.ts';
import { unitPath } from './systemd.ts';

export const CONTAINERD_UNIT = 'containerd.service';
export const CONTAINERD_BINARY = '/usr/local/bin/containerd';
export const CONTAINERD_CONFIG = '/etc/containerd/config.toml';
/** All that is in it is Slipway's. containerd reads it for each pull, so a change needs no restart. */
export const REGISTRY_FOLDER = '/etc/containerd/registries';
/** Slipway writes nothing here: it is for an operator's own settings. */
export const DROP_IN_FOLDER = '/etc/containerd/conf.d';
export const IMPORTS = `${DROP_IN_FOLDER}/*.toml`;
const ENVIRONMENT = '/etc/containerd/proxy.env';
export const CONTAINERD_FILES = [CONTAINERD_CONFIG, ENVIRONMENT, unitPath(CONTAINERD_UNIT)];

const HEADER = '# Written by Slipway, which undoes changes to this file.\n';

// With KillMode=process, pods run on while containerd restarts. The stamp holds digests of files with passwords.
const UNIT_TEXT = `${HEADER}[Unit]
Description=containerd container runtime
After=network.target local-fs.target

[Service]
Type=notify
EnvironmentFile=-${ENVIRONMENT}
ExecStart=${CONTAINERD_BINARY}
ExecStartPost=-/bin/chmod 600 ${stampPath(CONTAINERD_UNIT)}
Delegate=yes
KillMode=process
Restart=always
RestartSec=2
LimitNPROC=infinity
LimitCORE=infinity
TasksMax=infinity
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
`;

/** A JSON string is a TOML string, once DEL is escaped. */
const text = (value: string) => JSON.stringify(value).replaceAll('\x7f', '\\u007f');

export interface RuntimeInputs {
  /** With the proxy's password, if it has one. */
  proxyVariables: Record<string, string>;
  logins: { registry: Registry; username: string; password: string }[];
  mayLowerOomScore: boolean;
  /** Of the containerd that will read the files. */
  version: string;
  /** The format versions that the operator's own drop-ins state. */
  dropInFormats: number[];
}

/**
 * From 2.3 containerd exits if a drop-in's format is newer than this file's. 2.0 to 2.2 merge the files before they
 * convert them, and so drop settings in silence unless all have one format.
 */
function formatOf({ version, dropInFormats }: RuntimeInputs): number {
  if (atLeast(version, '2.3')) return 4;
  const staysAtTwo = dropInFormats.includes(2) && !dropInFormats.includes(3);
  return atLeast(version, '2.0') && !staysAtTwo ? 3 : 2;
}

function config(settings: Settings, inputs: RuntimeInputs): string {
  const format = formatOf(inputs);
  const plugin = (part: string) => `plugins."io.containerd.${format === 2 ? 'grpc.v1.cri' : `cri.v1.${part}`}"`;
  const [runtime, images] = [plugin('runtime'), plugin('images')];
  const pause = text(imagesOf(settings).pause);
  const oomScore = `  restrict_oom_score_adj = ${!inputs.mayLowerOomScore}`;
  const general =
    format === 2
      ? `  sandbox_image = ${pause}\n${oomScore}`
      : `${oomScore}\n\n[${images}.pinned_images]\n  sandbox = ${pause}`;
  const plugins =
    format > 2 && atLeast(inputs.version, '2.1') ? 'bin_dirs = ["/opt/cni/bin"]' : 'bin_dir = "/opt/cni/bin"';
  // This table is deprecated, but containerd has no other place for a login, and keeps it until it has one.
  const logins = inputs.logins.map(
    ({ registry, username, password }) => `
[${images}.registry.configs.${text(hostOfUrl(apiRootOf(registry)))}.auth]
  username = ${text(username)}
  password = ${text(password)}
`,
  );
  return `${HEADER}version = ${format}
imports = [${text(IMPORTS)}]

[${runtime}]
${general}

[${runtime}.cni]
  ${plugins}
  conf_dir = "/etc/cni/net.d"

[${runtime}.containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"

[${runtime}.containerd.runtimes.runc.options]
  SystemdCgroup = ${settings.kubelet.cgroupDriver !== 'cgroupfs'}

[${images}.registry]
  config_path = ${text(REGISTRY_FOLDER)}
${logins.join('')}`;
}

/** For a host that leaves the cluster: a file of containerd's, without the logins to registries and the proxy. */
export function withoutLogins(path: string, content: string): string {
  return path === ENVIRONMENT ? HEADER : content.replace(/\n\[[^\n]*\.auth\]\n( {2}[^\n]*\n)*/g, '');
}

/** What containerd reads only when it starts. */
export function containerdFiles(settings: Settings, inputs: RuntimeInputs): File[] {
  const variables = Object.entries(inputs.proxyVariables).map(([name, value]) => `${name}="${value}"\n`);
  return [
    { path: CONTAINERD_CONFIG, content: config(settings, inputs), mode: 0o600 },
    { path: ENVIRONMENT, content: HEADER + variables.join(''), mode: 0o600 },
    { path: unitPath(CONTAINERD_UNIT), content: UNIT_TEXT, mode: 0o644 },
  ];
}

export function registryFiles(registries: Registry[]): File[] {
  const caPath = ({ name }: Registry) => `${REGISTRY_FOLDER}/${name}/ca.crt`;
  const caLine = (url: string) => {
    const entry = registryAt(url, registries);
    return entry?.ca ? `ca = ${text(caPath(entry))}\n` : '';
  };
  return registries.flatMap((registry) => {
    const root = apiRootOf(registry);
    const mirrors = registry.mirrors.map(
      (url) => `\n[host.${text(url)}]\ncapabilities = ["pull", "resolve"]\noverride_path = true\n${caLine(url)}`,
    );
    // Some releases of containerd 1.7 refuse a file without a host table.
    const hosts = mirrors.length > 0 ? mirrors.join('') : '\n[host]\n';
    const content = `${HEADER}server = ${text(root.replace(/\/v2$/, ''))}\n${caLine(root)}${hosts}`;
    return [
      ...(registry.ca ? [{ path: caPath(registry), content: registry.ca, mode: 0o644 }] : []),
      { path: `${REGISTRY_FOLDER}/${registry.name}/hosts.toml`, content, mode: 0o644 },
    ];
  });
}
