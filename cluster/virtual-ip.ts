export interface VirtualIp {
  address: string;
}
