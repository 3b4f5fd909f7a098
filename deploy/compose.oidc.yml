# Laid over docker-compose.yml, it has the console sign people in through OIDC. Put a TLS proxy in front of port 7480.
services:
  console:
    command:
      - console
      - --in-container
      - --url=${SLIPWAY_CONSOLE_URL:?Set it in .env, to the https URL of the proxy}
      - --oidc-issuer=${SLIPWAY_OIDC_ISSUER:?Set it in .env}
      - --oidc-client-id=${SLIPWAY_OIDC_CLIENT_ID:?Set it in .env}
      - --operators=${SLIPWAY_OPERATORS:?Set it in .env, to groups or e-mail addresses}
      - --viewers=${SLIPWAY_VIEWERS:-${SLIPWAY_OPERATORS}}
      - ${SLIPWAY_FILE:-cluster.yaml}
    environment:
      SLIPWAY_OIDC_CLIENT_SECRET: ${SLIPWAY_OIDC_CLIENT_SECRET:-}
