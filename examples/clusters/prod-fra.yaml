apiVersion: slipway/v1
kind: Cluster
name: prod-fra
extends: [../base.yaml, ../sites/fra.yaml]
hosts:
  - { address: 192.0.2.11, role: control-plane }
  - { address: 192.0.2.12, role: control-plane }
  - { address: 192.0.2.13, role: control-plane }
  - { address: 192.0.2.21, role: worker }
  - { address: 192.0.2.22, role: worker }
  - { address: 192.0.2.23, role: worker, pool: gpu }
pools:
  gpu:
    taints: ['example.com/gpu:NoSchedule']
    kubelet: { maxPods: 50 }
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: api.prod-fra.example.com:6443
