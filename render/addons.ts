export { corednsObjects } from './coredns.ts';
export { kubeProxyObjects } from './kube-proxy.ts';
