// The part of the settings that says where a host's software comes from.
import type { SecretRef } from './secret.ts';

export interface Supply {
  /** `variables` holds no secret. It reaches the kubelet and the control plane. */
  proxy?: { variables: Record<string, string>; login?: Login };
  registries?: Registry[];
  /** Only what the file says: a program that it does not name is installed once, and then left at its version. */
  artifacts?: Partial<Record<RuntimeProgram, ProgramRelease>> & {
    /** An absolute path. Every binary and image then comes from it. */
    bundle?: string;
    /** Full references of further images, such as those of addons. */
    images?: string[];
  };
  preparation?: PreparationPolicy;
}

export interface Login {
  username: string;
  password: SecretRef;
}

export interface Registry {
  /** As image references have it, such as `docker.io` or `registry.example.com:5000`. */
  name: string;
  /** The roots of their APIs, such as `https://mirror.example.com/v2`, in the order in which they are tried. */
  mirrors: string[];
  plainHttp?: true;
  /** PEM. */
  ca?: string;
  login?: Login;
}

/** What is absent is decided for each host. */
export interface PreparationPolicy {
  /** Hosts are not prepared unless they, or their pool, ask for it. */
  off?: true;
  swap?: 'disable' | 'keep';
  selinux?: 'permissive' | 'keep';
  firewall?: 'open' | 'keep';
  runtime?: 'adopt' | 'keep';
}

export interface ProgramRelease extends Artifact {
  version?: string;
}

export const RUNTIME_PROGRAMS = ['containerd', 'runc', 'cniPlugins'] as const;

export type RuntimeProgram = (typeof RUNTIME_PROGRAMS)[number];

export interface Artifact {
  /** An absolute path or an http(s) URL, with `{version}` and `{arch}` still in it. */
  source: string;
  /** Hex SHA-256 by `VERSION/ARCH`, such as `1.34.3/amd64`. */
  checksums: Record<string, string>;
}
