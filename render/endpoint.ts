// The managed endpoint: haproxy balances over the API servers, and keepalived holds the virtual IP on one host.
import { createHash } from 'node:crypto';
import { bytesOf, familyOf, hostPort } from '../cluster/net.ts';
import type { HostSpec } from '../cluster/spec.ts';
import type { Endpoint, File } from './output.ts';
import { stampDropIn, stampDropInPath } from './stamp.ts';
import { execWord, unitPath } from './systemd.ts';

export const ENDPOINT_FOLDER = '/etc/slipway-endpoint';
export const HAPROXY = { unit: 'slipway-haproxy.service', config: `${ENDPOINT_FOLDER}/haproxy.cfg` };
export const KEEPALIVED = { unit: 'slipway-keepalived.service', config: `${ENDPOINT_FOLDER}/keepalived.conf` };
export const HAPROXY_SOCKET = '/run/slipway-haproxy.sock';

/** In the order in which they stop: the address moves on before its listener goes. */
export const ENDPOINT_UNITS = [KEEPALIVED.unit, HAPROXY.unit];
export const ENDPOINT_FILES = [KEEPALIVED, HAPROXY].flatMap(({ unit, config }) => [
  config,
  stampDropInPath(unit),
  unitPath(unit),
]);

/** By then a keepalived that hears no holder has started, missed three adverts, had its turn and taken the address. */
export const TAKEOVER_SECONDS = 5;

const NOTICE = '# Written by Slipway, which replaces any edit.';

/** On every address of the family, so that it listens before the virtual IP arrives. */
export function bindLine({ host, port }: Endpoint): string {
  return `  bind ${familyOf(host) === 4 ? `0.0.0.0:${port}` : `:::${port} v6only`}\n`;
}

// A watch or an exec may be silent for hours. Sessions with a server that fails its checks are closed, or their clients
// would wait on a dead host until their own timeouts.
function haproxyConfig(listener: Endpoint, servers: Pick<HostSpec, 'address' | 'bindPort'>[]): string {
  const lines = servers.map(({ address, bindPort }) => `  server ${address} ${hostPort(address, bindPort)}\n`);
  return `${NOTICE}
global
  uid 65534
  gid 65534
  stats socket ${HAPROXY_SOCKET} mode 600 level admin expose-fd listeners

defaults
  mode tcp
  option tcpka
  option redispatch 1
  retries 3
  timeout connect 1s
  timeout check 3s
  timeout client 4h
  timeout server 4h
  timeout client-fin 30s
  timeout server-fin 30s

listen kube-apiserver
${bindLine(listener)}  balance roundrobin
  option httpchk GET /readyz
  http-check expect status 200
  default-server check check-ssl verify none inter 1s fastinter 500ms fall 3 rise 1 on-marked-down shutdown-sessions
${lines.sort().join('')}`;
}

// On SIGUSR2 a new worker takes over the listener, and the old one serves its connections to their end.
const HAPROXY_UNIT = `[Unit]
Description=Load balancer of the Kubernetes API
After=network.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart=haproxy -Ws -f ${HAPROXY.config}
ExecReload=haproxy -c -q -f ${HAPROXY.config}
ExecReload=/bin/sh -c "kill -USR2 $MAINPID"
KillMode=mixed
SuccessExitStatus=143
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
`;

const alone = (address: string) => `${address}/${familyOf(address) === 4 ? 32 : 128}`;
const lastByte = (address: string) => bytesOf(address).at(-1) ?? 0;

/** A deprecated IPv6 address is never the source of the host's own connections. */
export function addressLine(address: string): string {
  return `    ${alone(address)}${familyOf(address) === 6 ? ' preferred_lft 0' : ''}\n`;
}

/**
 * VRRP has only 255 router ids, so more must keep two virtual IPs on one network apart. IPv4 adverts carry a tag in
 * version 2's password field, which is no secret. IPv6 has no such field, and gets a link-local group of its own.
 */
function separation(address: string): { global: string; instance: string } {
  const tag = createHash('sha256').update(address).digest('hex').slice(0, 8);
  return familyOf(address) === 4
    ? { global: 'vrrp_version 2', instance: `  authentication {\n    auth_type PASS\n    auth_pass ${tag}\n  }\n` }
    : { global: `vrrp_version 3\n  vrrp_mcast_group6 ff12::${tag.slice(0, 4)}:${tag.slice(4)}`, instance: '' };
}

// Adverts are multicast and the file names no peer, so a host that joins, or that was away while others did, hears the
// holder. With nopreempt, priorities only stagger the takeover, and are spread so that neighbours do not tie.
function keepalivedConfig(address: string, device: string, own: string): string {
  const { global, instance } = separation(address);
  return `${NOTICE}
global_defs {
  ${global}
  vrrp_garp_master_refresh 10
}

vrrp_instance slipway {
  state BACKUP
  nopreempt
  interface ${device}
  virtual_router_id ${lastByte(address) || 255}
  priority ${50 + ((lastByte(own) * 37) % 200)}
  advert_int 1
${instance}  virtual_ipaddress {
${addressLine(address)}  }
}
`;
}

// It runs exactly while haproxy does. A keepalived that is killed leaves the address behind, hence ExecStopPost.
function keepalivedUnit(address: string, device: string): string {
  return `[Unit]
Description=Virtual IP of the Kubernetes API
Wants=network-online.target
BindsTo=${HAPROXY.unit}
After=network-online.target ${HAPROXY.unit}
StartLimitIntervalSec=0

[Service]
ExecStart=keepalived --dont-fork --vrrp --log-console --no-syslog --use-file ${KEEPALIVED.config} \\
  --pid /run/slipway-keepalived.pid --vrrp_pid /run/slipway-keepalived-vrrp.pid
ExecStopPost=-ip address flush dev ${execWord(device)} to ${alone(address)}
KillMode=mixed
Restart=always
RestartSec=2

[Install]
WantedBy=${HAPROXY.unit}
`;
}

/** `listener` is the virtual IP with the endpoint's port, and `device` this host's interface on its network. */
export function endpointFiles(
  listener: Endpoint,
  servers: Pick<HostSpec, 'address' | 'bindPort'>[],
  own: { address: string; device: string },
): File[] {
  const file = (path: string, content: string) => ({ path, content, mode: 0o644 });
  return [
    file(HAPROXY.config, haproxyConfig(listener, servers)),
    stampDropIn(HAPROXY.unit, [unitPath(HAPROXY.unit), HAPROXY.config], { reloads: true }),
    file(unitPath(HAPROXY.unit), HAPROXY_UNIT),
    file(KEEPALIVED.config, keepalivedConfig(listener.host, own.device, own.address)),
    stampDropIn(KEEPALIVED.unit, [unitPath(KEEPALIVED.unit), KEEPALIVED.config]),
    file(unitPath(KEEPALIVED.unit), keepalivedUnit(listener.host, own.device)),
  ];
}
