name: Scenarios

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}

jobs:
  scenarios:
    # A fork runs these only by hand.
    if: github.event_name != 'schedule' || !github.event.repository.fork
    runs-on: ubuntu-24.04
    timeout-minutes: 300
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
      - name: Make room, since the scenarios need 15 GB
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: ./run-tests -m scenario --durations 15
