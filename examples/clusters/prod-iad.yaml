apiVersion: slipway/v1
kind: Cluster
name: prod-iad
extends: [../base.yaml, ../sites/iad.yaml]
hosts:
  - { address: 198.51.100.11, role: control-plane }
  - { address: 198.51.100.12, role: control-plane }
  - { address: 198.51.100.13, role: control-plane }
  - { address: 198.51.100.21, role: worker }
  - { address: 198.51.100.22, role: worker }
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: api.prod-iad.example.com:6443
apiServer:
  extraArgs:
    - { name: audit-log-maxage, value: '365' }
