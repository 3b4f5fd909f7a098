// From a host's settings and OpenSSH's configuration to the servers that are logged in to. The cluster file wins.
import { homedir, hostname, userInfo } from 'node:os';
import { hostPort } from '../../cluster/net.ts';
import type { Failure } from '../../cluster/problem.ts';
import type { SecretRef } from '../../cluster/secret.ts';
import { type Bastion, parseDestination, SSH_DEFAULTS, type SshSettings, statedIn } from '../../cluster/ssh.ts';
import { badSshConfig, type SshConfig, sshConfigOf } from './config.ts';

export interface SshTarget {
  address: string;
  ssh: SshSettings;
}

/** One SSH server, with nothing left to look up. */
export interface Hop {
  /** What messages call it. */
  address: string;
  host: string;
  port: number;
  user: string;
  hostKey?: string;
  hostKeys: SshSettings['hostKeys'];
  hostKeyAlias?: string;
  knownHosts: string[];
  /** Its words, in which %H, %I, %f, %t and %K are still to be filled in. */
  knownHostsCommand?: string[];
  revokedHostKeys?: string;
  /** From the cluster file: it must be usable, and no other key is tried. */
  keyFile?: string;
  identityFiles: string[];
  identitiesOnly: boolean;
  agent?: string;
  passphrase?: SecretRef;
  maxHandshakes?: number;
  /** In seconds, for one try at logging in. */
  connectTimeout?: number;
  /** The server that it is reached through. */
  via?: Hop;
  /** `template` is the same for all hosts that go the same way. */
  proxy?: { template: string; command: string };
}

const MOST_JUMPS = 8;

export async function routeTo({ address, ssh }: SshTarget): Promise<Hop> {
  const faulty = (fault: string) =>
    badSshConfig(address, `${fault}.`, 'Correct ~/.ssh/config, or set ssh.bastion, which overrides it.');

  /** `before` is the jumps that lead to it. Without any, its own configuration says how it is reached. */
  async function hop(given: Bastion, defaultUser: string, before: Bastion[] | undefined, depth: number): Promise<Hop> {
    if (depth > MOST_JUMPS) throw faulty('has a ProxyJump that goes round in a circle');
    const config = await sshConfigOf(given, address);
    const user = config.user ?? defaultUser;
    const expand = (text: string) => expanded(text, given.host, { ...config, user }, faulty);
    const path = (text: string) => expand(text.replace(/^~(?=\/)/, '%d')).replace(/\$\{(\w+)}/g, variable);
    const jumps = before ?? config.proxyJump?.split(',').map((text) => parseDestination(text) ?? bad(text)) ?? [];
    const last = jumps.at(-1);
    const template = before ? undefined : config.proxyCommand;
    const { host, port, hostKeyAlias, identitiesOnly, identityAgent = 'SSH_AUTH_SOCK' } = config;
    const agent = /^(?:SSH_AUTH_SOCK$|\$\w)/.test(identityAgent)
      ? process.env[identityAgent.replace('$', '')]
      : path(identityAgent);
    // A bastion is often opened by the same key as the hosts behind it.
    const inherited = depth > 0 && ssh.keyFile !== undefined ? [ssh.keyFile] : [];
    const rest = jumps.length > 1 ? jumps.slice(0, -1) : undefined;
    return {
      ...{ host, port, user, hostKeyAlias, identitiesOnly },
      ...{ hostKey: given.hostKey, keyFile: given.keyFile, maxHandshakes: given.maxHandshakes },
      address: depth === 0 ? address : `bastion ${hostPort(host, port)}`,
      hostKeys: statedIn(ssh, 'hostKeys') ?? (config.strict ? 'strict' : 'ask'),
      connectTimeout: ssh.connectTimeout ?? config.connectTimeout,
      knownHosts: config.knownHosts.map(path),
      knownHostsCommand: config.knownHostsCommand
        ?.match(/(?:"[^"]*"|'[^']*'|\S)+/g)
        ?.map((word) => path(word.replace(/"([^"]*)"|'([^']*)'/g, '$1$2').replace(/%[HIftK]/g, '%$&'))),
      revokedHostKeys: config.revokedHostKeys && path(config.revokedHostKeys),
      identityFiles: [...new Set([...inherited, ...config.identityFiles.map(path)])],
      agent: agent === '' || agent === 'none' ? undefined : agent,
      passphrase: given.passphrase ?? ssh.passphrase,
      via: last && (await hop(last, last === ssh.bastion ? user : userInfo().username, rest, depth + 1)),
      proxy: template === undefined ? undefined : { template, command: expand(template) },
    };
  }

  function bad(jump: string): never {
    throw faulty(`has a ProxyJump that is not [user@]host[:port]: ${jump}`);
  }

  const { host, keyFile, hostKey, bastion } = ssh;
  const own = { host, keyFile, hostKey, port: statedIn(ssh, 'port'), user: statedIn(ssh, 'user') };
  return hop(own, SSH_DEFAULTS.user, bastion === 'none' ? [] : bastion && [bastion], 0);
}

const variable = (_text: string, name: string) => process.env[name] ?? '';

/** A token's value may reach a shell, so it must be a plain word. */
function expanded(
  text: string,
  alias: string,
  { host, port, user, hostKeyAlias }: SshConfig & { user: string },
  faulty: (fault: string) => Failure,
): string {
  const words: Record<string, () => string> = {
    h: () => host,
    n: () => alias,
    k: () => hostKeyAlias ?? alias,
    p: () => String(port),
    r: () => user,
    u: () => userInfo().username,
    i: () => String(userInfo().uid),
    l: hostname,
    L: () => hostname().replace(/\..*/, ''),
  };
  return text.replace(/%(.)/g, (token, letter: string) => {
    if (letter === '%' || letter === 'd') return letter === 'd' ? homedir() : '%';
    const word = words[letter]?.();
    if (word === undefined) throw faulty(`uses ${token}, which Slipway cannot fill in`);
    if (!/^[\w:][\w.@:-]*$/.test(word)) throw faulty(`uses ${token}, whose value is not a plain word`);
    return word;
  });
}
