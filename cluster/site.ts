import { canonical } from './json.ts';
import { endpointOf } from './net.ts';
import type { ClusterRecord } from './records.ts';
import type { Rotation } from './rotation.ts';
import type { Cluster, HostSpec, Rollout, Settings } from './spec.ts';
import { minorOf } from './versions.ts';

/** What an activity needs to know of the cluster around its host. Its size does not grow with the workers. */
export interface Site {
  settings: Settings;
  endpoint: { host: string; port: number };
  /** The host of the endpoint before this one. The API servers still answer to it, for clients that have not moved. */
  formerEndpoint?: string;
  controlPlane: HostSpec[];
  /** CIDRs that hold all the cluster's hosts and no other. Only the firewall needs them, and only its steps get them. */
  hostRanges?: string[];
  /** The control-plane hosts whose own firewall stays shut until they are prepared. Only preflight gets them. */
  firewalled?: string[];
  /** By digest, the content of the managed files that are no secret. Only a plan has it. */
  shownFiles?: Record<string, string>;
  /** The cluster CAs that are trusted, once there is one. */
  ca?: string;
  /** For as long as the hosts need both keys. */
  rotation?: Rotation;
}

/** Enough to reach a host and its API server. */
export type Contact = Pick<HostSpec, 'address' | 'ssh' | 'queue' | 'bindPort'>;

export function contactOf({ address, ssh, queue, bindPort }: Contact): Contact {
  return { address, ssh, queue, bindPort };
}

export function isControlPlane(host: Pick<HostSpec, 'role'>): boolean {
  return host.role === 'control-plane';
}

export function siteOf(cluster: Cluster, settings = cluster.settings): Site {
  const controlPlane = cluster.hosts.filter(isControlPlane);
  const [first] = controlPlane;
  if (!first) throw new Error('A cluster has at least one control-plane host.');
  return { settings, endpoint: endpointOf(settings, first), controlPlane };
}

export function movesEndpoint(cluster: Cluster, applied: Settings): boolean {
  return canonical(siteOf(cluster).endpoint) !== canonical(siteOf(cluster, applied).endpoint);
}

export function trustOf(record: ClusterRecord | undefined): Pick<Site, 'ca' | 'rotation'> {
  return { ca: record?.ca, rotation: record?.rotation?.stage === 'clear' ? undefined : record?.rotation };
}

/** The site of a cluster that may have a record already. */
export function recordedSite(cluster: Cluster, record: ClusterRecord | undefined, settings = cluster.settings): Site {
  const trial = record?.trial;
  const emulating = trial && !trial.rollingBack && minorOf(settings.version) < minorOf(trial.to);
  const site = siteOf(cluster, emulating ? { ...settings, trial: trial.to } : settings);
  const applied = record?.stage === 'running' ? siteOf(cluster, record.applied).endpoint.host : site.endpoint.host;
  return {
    ...site,
    ...trustOf(record),
    formerEndpoint: applied === site.endpoint.host ? record?.formerEndpoint : applied,
  };
}

export function atVersion(site: Site, version: string): Site {
  return { ...site, settings: { ...site.settings, version } };
}

export function rolloutOf(cluster: Cluster, { pool }: Pick<HostSpec, 'pool'>): Rollout {
  return cluster.pools.find(({ name }) => name === pool)?.rollout ?? cluster.rollout;
}
