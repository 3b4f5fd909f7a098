# Most of what a cluster file can hold.
apiVersion: slipway/v1
kind: Cluster
name: prod
ssh:
  user: ops
  keyFile: /keys/ops
network: builtin
artifacts:
  kubelet: /opt/bin/{version}/kubelet
upgradePath: [v1.33.4]
rollout:
  maxUnavailable: 25%
  drain:
    timeout: 10m
    emptyDir: delete
  hooks:
    after: |
      systemctl is-active storage
  windows:
    - days: [sat, sun]
      from: '22:00'
      to: '04:00'
      timeZone: Europe/Berlin
pools:
  gpu:
    order: 2
    labels:
      driver: '550.10'
    taints: ['example.com/gpu=true:NoSchedule']
    kubeletArgs:
      max-pods: 60
    rollout:
      canary: 1
      drain:
        barePods: delete
  web:
    order: 1
hosts:
  - address: 192.0.2.11
    role: control-plane
  - address: 192.0.2.14
    role: worker
    name: gpu-1
    pool: gpu
    ssh:
      port: 2222
  - address: 192.0.2.15
    role: worker
    pool: web
    hold: disk swap in Zürich
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
controlPlaneEndpoint: api.example.com:6443
networking:
  podSubnet: 10.244.0.0/16
apiServer:
  certSANs:
    - api.example.com
  extraArgs:
    - name: audit-log-maxage
      value: '7'
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 200
serializeImagePulls: false
