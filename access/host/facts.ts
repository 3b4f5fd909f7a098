import { basename } from 'node:path/posix';
import { parseDocument } from 'yaml';
import { z } from 'zod';
import { type Disk, type Facts, PROGRAMS, type ProxySettings } from '../../cluster/facts.ts';
import { canonicalIp, isCidr, isIp } from '../../cluster/net.ts';
import { Failure } from '../../cluster/problem.ts';
import type { Shell } from '../transport.ts';
import { FACTS_SCRIPT } from './facts-script.ts';

const GO_ARCH: Record<string, string> = { x86_64: 'amd64', aarch64: 'arm64' };

/** Whole batches of mainboards ship with one of these, so they identify nothing. */
const PLACEHOLDER_UUID = /^([0-]*|[f-]*|03000200-0400-0500-0006-000700080009)$/;

/** The interfaces that pod networks and kube-proxy make. */
const POD_DEVICE =
  /^(veth|cni\d|cali|cilium_|lxc(?!br)|flannel|kube-|tunl0|vxlan.*\.calico|wireguard\.cali|weave|antrea-|ovn-k8s|nodelocaldns)/;

/** A kubelet that is installed but not set up exits and is restarted for ever; only one that has lasted counts. */
const SETTLED_TICKS = 300;

const many = z.array(z.string()).default([]);
const one = z.tuple([z.string().trim()]).transform(([text]) => text);
const number = one.pipe(z.string().regex(/^\d+(\.\d+)?$/)).transform(Number);

const Answer = z.object({
  began: number,
  ended: number,
  uid: number,
  machine: one,
  hostname: one,
  machineId: one,
  productUuid: one.default(''),
  bootId: one.pipe(z.string().min(1)),
  ipv4: one,
  ipv6All: one,
  ipv6Default: one,
  memory: one.pipe(z.string().regex(/^MemTotal:\s+\d+ kB$/)),
  cpus: number,
  swaps: one,
  cgroup1: one.default(''),
  cgroup2: one.optional(),
  listening: one,
  criSocket: many,
  caCertDir: many,
  program: z.array(z.enum(PROGRAMS)).default([]),
  cniPlugin: many,
  cniConfig: many,
  kubeconfig: many,
  addresses: one.optional(),
  routes: one.default(''),
  sessionEnvironment: one,
  fileEnvironment: one,
  systemdEnvironment: one.default(''),
  resolved: one.optional(),
  self: one,
  kubelet: many,
  firewall: many,
  manifestPath: many,
  manifestText: many,
  folder: many,
  disks: one,
});
type Answer = z.infer<typeof Answer>;

/** One round trip that changes nothing. */
export async function gatherFacts(shell: Shell): Promise<Facts> {
  const sent = Date.now();
  const output = await shell.run(FACTS_SCRIPT, [], { timeoutMs: 60_000 });
  const received = Date.now();
  const answer = parseAnswer(output.toString());
  const productUuid = answer.productUuid.toLowerCase();
  return {
    hostname: answer.hostname,
    arch: GO_ARCH[answer.machine] ?? answer.machine,
    machineId: answer.machineId,
    ...(PLACEHOLDER_UUID.test(productUuid) ? {} : { productUuid }),
    bootId: answer.bootId,
    criSockets: answer.criSocket,
    caCertDirs: answer.caCertDir,
    systemdResolved: answer.resolved === 'ActiveState=active',
    root: answer.uid === 0,
    systemd: answer.resolved !== undefined,
    cpus: answer.cpus,
    memoryMiB: Math.floor(Number(answer.memory.replace(/\D/g, '')) / 1024),
    swap: rows(answer.swaps).flatMap(([name], index) => (index > 0 && name ? [name] : [])),
    cgroups: cgroupsOf(answer),
    ports: portsOf(answer.listening),
    forwarding: { ipv4: answer.ipv4 === '1', ipv6: [answer.ipv6All, answer.ipv6Default].every((on) => Number(on) > 0) },
    programs: answer.program,
    cniPlugins: answer.cniPlugin,
    cniConfigs: answer.cniConfig.map((path) => basename(path)).sort(),
    clock: clockOf(answer, sent, received),
    ...(answer.addresses === undefined ? {} : { network: networkOf(answer.addresses, answer.routes) }),
    ...(answer.firewall.length > 0 && { firewalled: true }),
    proxies: proxiesOf(answer),
    kubeletKubeconfigs: answer.kubeconfig,
    kubeletRunning: answer.kubelet.some((stat) => startOf(answer.self) - startOf(stat) >= SETTLED_TICKS),
    manifests: answer.manifestPath.map((path, i) => ({ file: basename(path), ...podOf(answer.manifestText[i] ?? '') })),
    disks: disksOf(answer),
  };
}

function parseAnswer(output: string): Answer {
  const fields = new Map<string, string[]>();
  for (const [, key = '', value = ''] of output.matchAll(/\0([^\0]*)\0([^\0]*)/g)) {
    fields.set(key, [...(fields.get(key) ?? []), value]);
  }
  const parsed = Answer.safeParse(Object.fromEntries(fields));
  if (parsed.success) return parsed.data;
  // Keys only: the values may hold a proxy's password.
  const keys = new Set(parsed.error.issues.map((issue) => String(issue.path[0])));
  throw new Failure('transient', {
    name: 'Facts',
    reason: `The host's description of itself could not be read (${[...keys].join(', ')}).`,
    remedy: 'Check that the host runs Linux with GNU coreutils, and that /proc and /sys are mounted.',
  });
}

const rows = (text: string) => text.split('\n').flatMap((line) => (line.trim() ? [line.trim().split(/\s+/)] : []));

/** In hundredths of a second since boot. The program's name, in brackets, may hold spaces. */
const startOf = (stat: string) => Number(stat.slice(stat.lastIndexOf(')') + 2).split(' ')[19]);

/** The script began after it was sent and ended before its answer came, which bounds the offset on both sides. */
function clockOf({ began, ended }: Answer, sent: number, received: number): Facts['clock'] {
  const [least, most] = [ended * 1000 - received, began * 1000 - sent];
  return { offsetMs: Math.round((least + most) / 2), errorMs: Math.ceil(Math.abs(most - least) / 2) + 1 };
}

function cgroupsOf({ cgroup1, cgroup2 }: Answer): Facts['cgroups'] {
  if (cgroup2 !== undefined) return { version: 2, controllers: rows(cgroup2).flat() };
  return { version: 1, controllers: rows(cgroup1).flatMap(([name, , , on]) => (name && on === '1' ? [name] : [])) };
}

/** Both the mount and the folder may hold spaces, so a row is split at the folder that was asked about. */
function disksOf({ folder: folders, disks: table }: Answer): Disk[] {
  const disks = new Map<string, Disk>();
  for (const [, ...cells] of table.matchAll(/^ *(\d+) +(-?\d+) +(\d+|-) +(\d+|-) +(.+)$/gm)) {
    const [used = 0, freeBytes = 0, inodes = 0, freeInodes = 0] = cells.map((cell) => Math.max(0, Number(cell) || 0));
    const names = cells[4]?.trimEnd() ?? '';
    const folder = folders.find((each) => names.endsWith(` ${each}`));
    if (folder === undefined) continue;
    const mount = names.slice(0, -folder.length).trimEnd();
    const holds = [...(disks.get(mount)?.holds ?? []), folder];
    disks.set(mount, { mount, holds, bytes: used + freeBytes, freeBytes, inodes, freeInodes });
  }
  return [...disks.values()];
}

function portsOf(listening: string): number[] {
  const ports = rows(listening).map(([, local = '']) => parseInt(local.slice(-4), 16));
  return [...new Set(ports)].sort((a, b) => a - b);
}

function networkOf(addressLines: string, routeLines: string): NonNullable<Facts['network']> {
  const linkLocal = (text: string) => text.startsWith('fe80:');
  const addresses = rows(addressLines).flatMap(([, device = '', , cidr = '']) => {
    const address = cidr.replace(/\/.*/, '');
    return isIp(address) && !linkLocal(address) && !POD_DEVICE.test(device) ? [canonicalIp(address)] : [];
  });
  const links = rows(routeLines).flatMap(([to = '', ...words]) => {
    const cidr = isIp(to) ? `${to}/${to.includes(':') ? 128 : 32}` : to;
    const device = words[words.indexOf('dev') + 1] ?? '';
    const direct = isCidr(cidr) && words.includes('dev') && !words.includes('via');
    return direct && !linkLocal(cidr) && device !== 'lo' && !POD_DEVICE.test(device) ? [{ cidr, device }] : [];
  });
  return { addresses: [...new Set(addresses)], links };
}

function proxiesOf(answer: Answer): ProxySettings[] {
  const sources = {
    '/etc/environment': answer.fileEnvironment,
    "systemd's environment": answer.systemdEnvironment,
    "root's environment": answer.sessionEnvironment,
  };
  const proxies: ProxySettings[] = [];
  for (const [source, text] of Object.entries(sources)) {
    const assignments = text.matchAll(/^[ \t]*(?:export[ \t]+)?(\w+)=(.*)$/gm);
    const variables = new Map([...assignments].map(([, name, value = '']) => [name, unquoted(value)]));
    // As in Go, the upper-case name wins unless it is empty.
    const valueOf = (name: string) => [variables.get(name), variables.get(name.toLowerCase())].find(Boolean) ?? '';
    const url = valueOf('HTTPS_PROXY').replace(/^(\w+:\/\/)?.*@/, '$1');
    const noProxy = valueOf('NO_PROXY');
    const seen = proxies.some((proxy) => proxy.url === url && proxy.noProxy === noProxy);
    if (url && !seen) proxies.push({ source, url, noProxy });
  }
  return proxies;
}

/** systemd prints a value with special characters as $'...'. */
const unquoted = (value: string) => value.trim().replace(/^\$?(["'])(.*)\1$/, '$2');

/** Reads as leniently as it can, since a damaged copy of a manifest is still a copy. */
function podOf(manifest: string): { pod?: string } {
  const document = parseDocument(manifest, { uniqueKeys: false, logLevel: 'error' });
  const [name, namespace] = ['name', 'namespace'].map((field) => document.getIn(['metadata', field]));
  if (document.get('kind') !== 'Pod' || typeof name !== 'string') return {};
  return { pod: `${typeof namespace === 'string' ? namespace : 'default'}/${name}` };
}
