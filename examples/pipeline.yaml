# Goes in .github/workflows/. The runner reaches the bastions, has `slipway`, an SSH agent with the key, and the hosts
# in its known_hosts. The team's workers carry the operation on, through change windows and approvals.
name: clusters
on:
  pull_request:
  push: { branches: [main] }
permissions: { contents: read, pull-requests: write }
env:
  TEMPORAL_ADDRESS: temporal.example.com:7233
  SLIPWAY_NO_EMBEDDED: '1'
jobs:
  plan:
    # A plan logs in to the hosts, so it is not for a fork's pull request.
    if: github.event_name == 'pull_request' && !github.event.pull_request.head.repo.fork
    runs-on: self-hosted
    strategy:
      fail-fast: false
      matrix: { cluster: [staging-fra, prod-fra, prod-iad] }
    env:
      FILE: clusters/${{ matrix.cluster }}.yaml
    steps:
      - uses: actions/checkout@v4
      - run: slipway plan -f "$FILE" -o markdown > plan.md
      - run: gh pr comment "$NUMBER" --body-file plan.md
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
  apply:
    if: github.event_name == 'push'
    runs-on: self-hosted
    concurrency: apply-${{ matrix.cluster }}
    strategy:
      matrix: { cluster: [staging-fra, prod-fra, prod-iad] }
    env:
      FILE: clusters/${{ matrix.cluster }}.yaml
    steps:
      - uses: actions/checkout@v4
      - run: printf %s "$SLIPWAY_KEYS" | slipway keys import -
        env:
          SLIPWAY_KEYS: ${{ secrets.SLIPWAY_KEYS }}
      - run: slipway apply -f "$FILE" --yes --detach --reason "merge of $GITHUB_SHA"
