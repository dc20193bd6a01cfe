name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements-dev.txt
      - name: Keep the torch wheel between runs
        uses: actions/cache@v4
        with:
          path: .cache/wheels
          key: wheels-${{ hashFiles('tests/support/wheels.py') }}
      - name: Allow user namespaces, which the sandbox uses
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo scripts/test-packages
      - run: .ci/run

  images:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: scripts/make-env
      - name: Build the server's image and both workers'
        run: docker compose --profile cuda build
      - name: Start the stack, with no channel to follow
        run: |
          echo "COMPILEWATCH_CHANNEL=[]" > server.env
          docker compose up --detach --wait --wait-timeout 300
          curl --fail --silent --show-error http://127.0.0.1:8000/metrics
      - if: failure()
        run: docker compose logs
