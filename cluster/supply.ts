// Where a host's software comes from.
export interface Supply {
  /** `variables` holds no secret. It reaches the kubelet and the control plane. */
  proxy?: { variables: Record<string, string> };
}
