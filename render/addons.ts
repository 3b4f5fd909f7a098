export { corednsObjects, corefile } from './coredns.ts';
export { kubeProxyObjects } from './kube-proxy.ts';
