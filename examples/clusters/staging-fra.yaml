apiVersion: slipway/v1
kind: Cluster
name: staging-fra
extends: [../base.yaml, ../sites/fra.yaml]
hosts:
  - { address: 203.0.113.11, role: control-plane }
  - { address: 203.0.113.21, role: worker }
# At any time, and with no approval.
rollout: { windows: null, canary: 0 }
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: api.staging-fra.example.com:6443
# One minor ahead of production.
kubernetesVersion: v1.34.3
