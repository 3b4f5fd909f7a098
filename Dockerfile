# The `slipway` program, for the worker and the console. Temporal's native module needs glibc, so Alpine will not do.
FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --include=dev
COPY . .
RUN npm run build && npm prune --omit=dev

FROM node:22-bookworm-slim
# ssh-keygen reads known_hosts, and Temporal's native module reads the system's CAs.
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates openssh-client \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -o node -g node -m 0700 /var/lib/slipway \
  && ln -s /app/dist/slipway.js /usr/local/bin/slipway
COPY --from=build /app/package.json /app/LICENSE /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
ENV SLIPWAY_HOME=/var/lib/slipway
USER node
ENTRYPOINT ["slipway"]
