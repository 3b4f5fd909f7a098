export interface EtcdMember {
  /** 64 bits, in decimal. */
  id: string;
  /** Empty until the member has started once. */
  name: string;
  peerUrls: string[];
  learner: boolean;
}

/** What one member says of itself. */
export interface EtcdStatus {
  id: string;
  clusterId: string;
  /** Absent while there is no leader. */
  leader?: string;
  version: string;
  /** It served a linearizable read and has no alarm. A learner is healthy when it answers and knows a leader. */
  healthy: boolean;
  errors: string[];
}

/** The live membership, each member with its health as seen just now. */
export type Membership = (EtcdMember & { healthy: boolean; leader: boolean })[];

export interface ExternalEtcd {
  endpoints: string[];
  caFile?: string;
  certFile?: string;
  keyFile?: string;
}
