// How a host is reached over SSH.
export interface SshSettings {
  /** Where to dial; defaults to the node's address. */
  host: string;
  port: number;
  user: string;
  /** Absent: the agent at SSH_AUTH_SOCK. */
  keyFile?: string;
  /** `SHA256:...`, as ssh-keygen -l prints it. Overrides known_hosts and earlier pins. */
  hostKey?: string;
  hostKeys: 'accept-new' | 'strict';
}
