apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
jwt:
  - issuer:
      url: https://login.example.com
      audiences: [kubernetes]
    claimMappings:
      username: { claim: sub, prefix: 'oidc:' }
      groups: { claim: groups, prefix: 'oidc:' }
