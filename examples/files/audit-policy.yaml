apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  # Heartbeats would drown the rest.
  - level: None
    resources: [{ group: coordination.k8s.io, resources: [leases] }]
  - level: None
    nonResourceURLs: [/healthz*, /livez*, /readyz*]
  # Who was given which rights, in full.
  - level: Request
    verbs: [create, update, patch, delete]
    resources: [{ group: rbac.authorization.k8s.io }]
  # No other body is logged, so neither is a Secret's.
  - level: Metadata
