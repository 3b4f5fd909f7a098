/** The address at which the control-plane hosts themselves provide the endpoint. The port is the endpoint's. */
export interface VirtualIp {
  /** In canonical form and without brackets. */
  address: string;
}
