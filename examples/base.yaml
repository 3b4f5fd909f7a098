# What every cluster shares.
apiVersion: slipway/v1
kind: Cluster
ssh: { user: ops }
files:
  - source: ./files/audit-policy.yaml
    path: /etc/kubernetes/policy/audit.yaml
    usedBy: [kube-apiserver]
    mode: '0644'
  - source: ./files/authentication.yaml
    path: /etc/kubernetes/policy/authentication.yaml
    usedBy: [kube-apiserver]
    mode: '0644'
rollout:
  maxUnavailable: 25%
  canary: 1
  drain: { timeout: 10m }
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.33.4
networking: { podSubnet: 10.244.0.0/16 }
apiServer:
  extraArgs:
    - { name: audit-policy-file, value: /etc/kubernetes/policy/audit.yaml }
    - { name: audit-log-path, value: /var/log/kubernetes/audit.log }
    - { name: audit-log-maxage, value: '30' }
    - { name: audit-log-maxbackup, value: '10' }
    - { name: authentication-config, value: /etc/kubernetes/policy/authentication.yaml }
  extraVolumes:
    - { name: audit-log, hostPath: /var/log/kubernetes, mountPath: /var/log/kubernetes, pathType: DirectoryOrCreate }
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
systemReserved: { cpu: 200m, memory: 512Mi }
