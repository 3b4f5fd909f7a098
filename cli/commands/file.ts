// The commands that touch no host.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { Option } from 'commander';
import { count } from '../../cluster/lists.ts';
import { refusal } from '../../cluster/problem.ts';
import { isControlPlane } from '../../cluster/site.ts';
import { RENDER_FLAGS } from '../../config/init-flags.ts';
import { clusterFileFromFlags, INIT_FLAGS, type InitFlags } from '../../config/init.ts';
import { type Commands, listOption, valueOption } from '../command.ts';
import { EXIT } from '../exit.ts';
import type { Invocation } from '../invocation.ts';
import { save, STANDARD_OUTPUT } from '../save.ts';

function initOption(row: (typeof INIT_FLAGS)[number], help: string = row.help): Option {
  const { flag, value, repeatable } = row;
  const flags = `--${flag} <${value.toLowerCase()}>`;
  if (!repeatable) return valueOption(flags, help);
  return new Option(flags, `${help}; repeatable`).argParser((text, earlier: string[] | undefined) => [
    ...(earlier ?? []),
    text,
  ]);
}

async function init({ output }: Invocation, flags: InitFlags & { out?: string }): Promise<number> {
  const content = clusterFileFromFlags(flags);
  if (flags.out === undefined) output.content('ClusterFile', {}, content);
  else {
    const path = await save(flags.out, content, { mode: 0o644 });
    output.result('ClusterFile', { path }, [`Wrote ${path}`]);
  }
  return EXIT.done;
}

async function load({ file, output }: Invocation) {
  const loaded = await (await import('../../config/offline.ts')).loadOffline(file);
  output.warnOfFile(loaded.warnings);
  return loaded;
}

async function validate(call: Invocation, flags: { ignorePreflightErrors?: string[] }): Promise<number> {
  const loaded = await load(call);
  const { cluster, settings, warnings } = loaded;
  const { validateComponents } = await import('../../config/offline.ts');
  call.output.warn(validateComponents(loaded, flags.ignorePreflightErrors ?? []));
  const path = resolve(call.file);
  const hosts = cluster?.hosts ?? [];
  const controlPlane = hosts.filter(isControlPlane).length;
  const what = cluster
    ? `cluster ${cluster.name}, Kubernetes ${settings.version}, ${count(controlPlane, 'control-plane host')}, ${count(hosts.length - controlPlane, 'worker')}`
    : `kubeadm's configuration for Kubernetes ${settings.version}. To apply it, add a Cluster document`;
  const fields = { path, cluster: cluster?.name, version: settings.version, warnings };
  call.output.result('Validation', fields, [`${path} is valid: ${what}.`]);
  return EXIT.done;
}

async function config(call: Invocation, flags: { sources?: boolean }): Promise<number> {
  const { merged, layers } = await load(call);
  call.output.content('ClusterFile', { layers }, merged(flags));
  return EXIT.done;
}

const RENDER_HELP: Record<string, string> = {
  'kubernetes-version': 'exact version, such as v1.34.3 (required without a file)',
  'control-plane-endpoint': 'load balancer in front of the API servers',
  patches: 'folder of kubeadm patches',
};

async function render(call: Invocation, flags: InitFlags & { nodeName: string; address?: string; out: string }) {
  const { nodeName, out, address = flags.apiserverAdvertiseAddress } = flags;
  if (address === undefined) {
    const remedy = "Give it the host's IP address.";
    throw refusal('Render', 'The flag --address is required.', remedy);
  }
  if (out === STANDARD_OUTPUT)
    throw refusal('Render', 'These are several files, which cannot go to standard output.', 'Give --out a folder.');
  const { renderHost } = await import('../../client/render.ts');
  const { withFlags } = await import('../../config/render-flags.ts');
  async function described() {
    const hasFile = call.flags.file !== undefined || existsSync(call.file);
    const file = hasFile ? await load(call) : undefined;
    const given = await withFlags(file, { ...flags, apiserverAdvertiseAddress: address });
    call.output.warnOfFile(given.warnings);
    return given;
  }
  const source = RENDER_FLAGS.some(({ key }) => flags[key] !== undefined) ? await described() : await load(call);
  const paths = await renderHost(source, { nodeName, address, out });
  call.output.result('Rendering', { paths }, paths);
  return EXIT.done;
}

export function fileCommands(commands: Commands): void {
  commands.heading('Work on the cluster file');
  commands.add({
    usage: 'init',
    summary: 'Write a cluster file from flags',
    example:
      'slipway init --control-plane 10.0.0.11 --worker 10.0.0.14 --kubernetes-version v1.34.3 --out cluster.yaml',
    file: false,
    options: [
      ...INIT_FLAGS.map((row) => initOption(row)),
      valueOption('--out <file>', 'a new file (default: standard output)'),
    ],
    run: init,
  });
  commands.add({
    usage: 'validate',
    summary: 'Check a cluster file or a plain kubeadm file',
    example: 'slipway validate -f prod.yaml',
    options: [
      listOption(
        '--ignore-preflight-errors <checks>',
        'ComponentSettings, to accept what a component is known to reject',
      ),
    ],
    fleet: { run: 'validate', flags: ['ignorePreflightErrors'] },
    run: validate,
  });
  commands.add({
    usage: 'config',
    summary: 'Print the cluster file with its layers merged',
    example: 'slipway config -f prod.yaml --sources',
    options: [new Option('--sources', 'say in which file and line each value is written')],
    run: config,
  });
  commands.add({
    usage: 'render',
    summary: 'Write what a control-plane host would get, offline',
    example: 'slipway render --node-name cp-1 --address 10.0.0.11 --out rendered',
    options: [
      valueOption('--node-name <name>', "the host's node name (required)").makeOptionMandatory(),
      valueOption('--address <ip>', "the host's address (required)"),
      valueOption('--apiserver-advertise-address <ip>', "kubeadm's name for --address").conflicts('address'),
      valueOption('--out <dir>', 'the folder that stands for its root (required)').makeOptionMandatory(),
      ...RENDER_FLAGS.map((row) => initOption(row, RENDER_HELP[row.flag])),
    ],
    run: render,
  });
}
