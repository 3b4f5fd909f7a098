// The builtin network: each pod hangs on its host by a veth pair, and each host routes to the others' pod ranges.
import { CNI_CONFIG_DIR } from '../cluster/facts.ts';
import { BUILTIN_CNI_CONFIG } from '../cluster/gates/preflight-network.ts';
import { addressesOf, canonicalIp, familyOf, isCidr, isIp, nthAddress, subnetsOf } from '../cluster/net.ts';
import { KUBELET_UNIT, NETWORK_UNIT, ROUTE_PROTOCOL, RUN, STATE } from '../cluster/paths.ts';
import { refusal } from '../cluster/problem.ts';
import type { Node, Settings } from '../cluster/spec.ts';
import type { File } from './output.ts';
import { unitPath } from './systemd.ts';

export interface Route {
  to: string;
  via: string;
}

const SCRIPT = `${STATE}/network.sh`;
const UNIT = unitPath(NETWORK_UNIT);
export const CONFLIST = `${CNI_CONFIG_DIR}/${BUILTIN_CNI_CONFIG}`;

/** What the unit runs from. */
export const NETWORK_INPUTS = [SCRIPT, UNIT];
export const NETWORK_FILES = [...NETWORK_INPUTS, CONFLIST];

const FAMILIES = {
  4: { iptables: 'iptables', everywhere: '0.0.0.0/0', multicast: '224.0.0.0/4' },
  6: { iptables: 'ip6tables', everywhere: '::/0', multicast: 'ff00::/8' },
};

// The script goes through sh, so that /var may be mounted noexec. systemd-networkd drops routes that it did not make
// when it restarts, hence PartOf. netplan, NetworkManager and firewalls drop routes or rules without a word, hence the
// loop. A start ends only once the script has run.
const UNIT_TEXT = `[Unit]
Description=Routes and packet rules of the Kubernetes pod network
Wants=network-online.target
After=network-online.target systemd-networkd.service
PartOf=systemd-networkd.service
Before=${KUBELET_UNIT}
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh -c 'while sleep 30; do /bin/sh ${SCRIPT}; done'
ExecStartPost=/bin/sh ${SCRIPT}

[Install]
WantedBy=multi-user.target
`;

function conflist(podCidrs: string[]): string {
  const ipam = {
    type: 'host-local',
    // A reboot ends every pod, so it must free every address too.
    dataDir: `${RUN}/ipam`,
    ranges: podCidrs.map((subnet) => [{ subnet }]),
    routes: podCidrs.map((subnet) => ({ dst: FAMILIES[familyOf(subnet)].everywhere })),
  };
  const plugins = [
    { type: 'ptp', ipMasq: false, ipam },
    { type: 'portmap', capabilities: { portMappings: true } },
  ];
  return `${JSON.stringify({ cniVersion: '0.3.1', name: 'slipway', plugins }, null, 2)}\n`;
}

/** A restore replaces the contents of the chains that it names in one step, and with --noflush touches no other. */
function packetRules(podSubnet: string): string {
  const { iptables, multicast } = FAMILIES[familyOf(podSubnet)];
  const jump = (table: string, from: string) =>
    ['-C', '-A']
      .map((verb) => `${iptables} -w -t ${table} ${verb} ${from} -j SLIPWAY-${from}`)
      .join(' 2>/dev/null ||\n  ');
  return `${iptables}-restore -w --noflush <<'RULES'
*nat
:SLIPWAY-POSTROUTING - [0:0]
-A SLIPWAY-POSTROUTING -d ${podSubnet} -j RETURN
-A SLIPWAY-POSTROUTING -s ${podSubnet} ! -d ${multicast} -j MASQUERADE
COMMIT
*filter
:SLIPWAY-FORWARD - [0:0]
-A SLIPWAY-FORWARD -s ${podSubnet} -j ACCEPT
-A SLIPWAY-FORWARD -d ${podSubnet} -j ACCEPT
COMMIT
RULES
${jump('nat', 'POSTROUTING')}
${jump('filter', 'FORWARD')}
`;
}

function script(podSubnets: string[], routes: string[]): string {
  return `#!/bin/sh
# Written by Slipway, which replaces any edit. Running it again interrupts no traffic.
set -eu

${podSubnets.map(packetRules).join('\n')}
routes='
${routes.join('')}'
set_routes() {
  printf %s "$routes" | sed '/^$/d; s/.*/route replace & proto ${ROUTE_PROTOCOL}/' | ip -force -batch -
}

# At boot, the link may get its address after the network is said to be online.
tries=30
until set_routes; do
  tries=$((tries - 1))
  [ "$tries" -gt 0 ] || exit 1
  sleep 1
done

for family in -4 -6; do
  present=$(ip -o "$family" route show proto ${ROUTE_PROTOCOL})
  echo "$present" | while read -r to _; do
    [ -n "$to" ] || continue
    # A route to a single address is printed without its prefix length.
    case "$routes" in
      *" $to via "* | *" $to/32 via "* | *" $to/128 via "*) ;;
      *) ip "$family" route del "$to" proto ${ROUTE_PROTOCOL} ;;
    esac
  done
done
`;
}

/** Every host has much the same routes, so each is checked and rendered once. By range. */
const rendered = new Map<string, { via: string; line: string }>();
const MOST_REMEMBERED = 20_000;

function unusable(node: Node, reason: string, remedy = 'Check podCIDRs and addresses of the Nodes.'): Error {
  return refusal('BuiltinNetwork', reason, remedy, node.address);
}

/** The ranges come from Node objects and end up in a script that root runs, so only addresses get through. */
function check(node: Node, text: string, isValid: (text: string) => boolean): void {
  if (!isValid(text)) throw unusable(node, `${JSON.stringify(text)} is not a range or an address.`);
}

function renderRoute(node: Node, { to, via }: Route): string {
  const known = rendered.get(to);
  if (known?.via === via) return known.line;
  check(node, to, isCidr);
  check(node, via, isIp);
  const [range, gateway] = [`${nthAddress(to, 0)}${to.slice(to.indexOf('/'))}`, canonicalIp(via)];
  if (familyOf(range) === 6 && familyOf(gateway) === 4) {
    throw unusable(
      node,
      `The IPv6 pod range ${to} cannot be routed through the IPv4 address ${via}.`,
      'Give that host its IPv6 address as secondAddress, and check that it has that address.',
    );
  }
  const family = familyOf(gateway) === familyOf(range) ? '' : 'inet6 ';
  const line = ` ${range} via ${family}${gateway}\n`;
  if (rendered.size > MOST_REMEMBERED) rendered.clear();
  rendered.set(to, { via, line });
  return line;
}

/** `podCidrs` are this node's own ranges. The CNI configuration comes last: it is what makes the node Ready. */
export function networkFiles(settings: Settings, node: Node, podCidrs: string[], routes: Route[]): File[] {
  const podSubnets = subnetsOf(settings.kubeadm.networking.podSubnet);
  for (const cidr of podCidrs) check(node, cidr, isCidr);
  const lines = routes.map((route) => renderRoute(node, route)).sort();
  return [
    { path: SCRIPT, content: script(podSubnets, lines), mode: 0o755 },
    { path: UNIT, content: UNIT_TEXT, mode: 0o644 },
    { path: CONFLIST, content: conflist(podCidrs), mode: 0o644 },
  ];
}

/** The routes in a host's files, with those that lead to the host itself. So they are the same on all that are in step. */
export function routesIn(node: Node, contentOf: (path: string) => string | undefined): Route[] {
  const others = (contentOf(SCRIPT) ?? '').matchAll(/^ (\S+) via (?:inet6 )?(\S+)$/gm);
  const own = (contentOf(CONFLIST) ?? '').matchAll(/"subnet": "(.*)"/g);
  const addressFor = (to: string) => addressesOf(node).find((each) => familyOf(each) === familyOf(to)) ?? node.address;
  return [
    ...Array.from(others, ([, to = '', via = '']) => ({ to, via })),
    ...Array.from(own, ([, to = '']) => ({ to, via: addressFor(to) })),
  ];
}
