// How a host is reached over SSH.
import type { SecretRef } from './secret.ts';

/** A field at its default yields to ~/.ssh/config, unless `stated` lists it. */
export interface SshSettings {
  /** Where to dial, or a Host of ~/.ssh/config; defaults to the node's address. */
  host: string;
  port: number;
  user: string;
  /** Absent: the agent's keys and the identity files that ssh would use. */
  keyFile?: string;
  /** `SHA256:...`, as ssh-keygen -l prints it. Overrides known_hosts and earlier pins. */
  hostKey?: string;
  /** What becomes of a host key that is not known. Without a terminal, `ask` refuses it. */
  hostKeys: 'ask' | 'accept-new' | 'strict';
  /** The fields to which the cluster file itself gives the default value. */
  stated?: Defaulted[];
  /** In seconds, for one try at logging in. Absent: as ~/.ssh/config says, or 8. */
  connectTimeout?: number;
  /** Absent: as ~/.ssh/config says. */
  bastion?: Bastion | 'none';
  passphrase?: SecretRef;
  sudoPassword?: SecretRef;
}

/** What is absent comes from ~/.ssh/config, or else from the host behind it. */
export interface Bastion {
  host: string;
  port?: number;
  user?: string;
  keyFile?: string;
  passphrase?: SecretRef;
  hostKey?: string;
  maxHandshakes?: number;
}

export const SSH_DEFAULTS = { port: 22, user: 'root', hostKeys: 'ask' } as const;
export type Defaulted = keyof typeof SSH_DEFAULTS;

/** Undefined where the cluster file is silent. */
export function statedIn<Field extends Defaulted>(ssh: SshSettings, field: Field): SshSettings[Field] | undefined {
  return ssh[field] !== SSH_DEFAULTS[field] || ssh.stated?.includes(field) ? ssh[field] : undefined;
}

/** `[user@]host[:port]`, as ssh -J takes it. An IPv6 address needs brackets only before a port. */
export function parseDestination(text: string): Pick<Bastion, 'host' | 'port' | 'user'> | undefined {
  const [, user, place = ''] = /^(?:ssh:\/\/)?(?:([^\s:]+)@)?([^\s@]+)$/.exec(text) ?? [];
  const match = /^\[([^\]]+)](?::(\d+))?$/.exec(place) ?? /^([^:[\]]+)(?::(\d+))?$/.exec(place);
  const [, host, port] = match ?? /^([\da-f]*:[\da-f]*:[\da-f:.]*)$/i.exec(place) ?? [];
  if (host === undefined || (port !== undefined && (Number(port) < 1 || Number(port) > 65535))) return undefined;
  return { host, ...(user !== undefined && { user }), ...(port !== undefined && { port: Number(port) }) };
}
