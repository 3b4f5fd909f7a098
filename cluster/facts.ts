/** What one read-only look at a host finds. */
export interface Facts {
  hostname: string;
  /** As Go names it; other machines keep the name that `uname -m` gives. */
  arch: string;
  machineId: string;
  productUuid?: string;
  bootId: string;
  /** The CRI sockets that exist, as `unix:///...`. */
  criSockets: string[];
  caCertDirs: string[];
  systemdResolved: boolean;
}
