apiVersion: slipway/v1
kind: Cluster
ssh: { bastion: ops@bastion.fra.example.com }
registries:
  registry.k8s.io: { mirrors: ['https://mirror.fra.example.com'] }
rollout:
  windows:
    - { days: [tue, wed], from: '22:00', to: '04:00', timeZone: Europe/Berlin }
