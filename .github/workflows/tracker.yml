# A public tracker with no server. docs/guides/publish-a-tracker.md says how to turn it on.
#
# A run sweeps one device, then publishes, then sends alerts. Each job starts from the newest saved state.
name: Tracker

on:
  schedule:
    - cron: "23 23 * * *" # The CPU. By this hour, UTC, the day's nightly has had time to reach the index.
    - cron: "23 16 * * *" # The GPU, if there is one. If you change this time, change it in the jobs too.
  workflow_dispatch:
    inputs:
      device:
        description: The device to sweep. cuda needs the variable TRACKER_GPU_RUNNER.
        type: choice
        options: [cpu, cuda]
        default: cpu
      recover:
        description: Recover from the published site, and set the saved state aside.
        type: boolean
        default: false

permissions:
  actions: read # For the saved state, which is an artifact of an earlier run.
  contents: read
  pages: read # For the site's address.

# One run at a time, whatever started it.
concurrency:
  group: tracker
  cancel-in-progress: false

defaults:
  run:
    shell: bash

jobs:
  # The bugs' scripts run in this job and in `gpu`. Never give those a write permission or an alert's secret.
  cpu:
    if: github.event.schedule != '23 16 * * *' && inputs.device != 'cuda'
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    env:
      DEVICE: cpu
      TIME: ${{ vars.TRACKER_CPU_TIME || '5h' }}
      COMPILEWATCH_DISK_BUDGET: 10 GB # A hosted runner is promised only 14 GB.
    outputs: &saved
      state: ${{ steps.save.outputs.artifact-id }}
    steps: &sweep
      - &checkout
        uses: actions/checkout@v5
        with:
          persist-credentials: false
          ref: ${{ github.ref }} # The branch as it is now, or re-running an old run would undo later edits.
      - &python
        uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - &set-up
        name: Check the repository's settings
        run: scripts/tracker/set-up
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - name: Refuse to run the GPU job again
        if: env.DEVICE == 'cuda' && github.run_attempt != 1
        run: |
          echo "::error::The GPU job cannot be re-run. Start a new run."
          exit 1
      - name: Make room, and allow the user namespaces that the sandbox uses
        if: runner.environment == 'github-hosted'
        run: |
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet
          sudo sysctl --ignore -w kernel.apparmor_restrict_unprivileged_userns=0
      - &install
        name: Install compilewatch
        run: scripts/prepare requirements.txt ""
      - name: Restore the state
        id: restore
        run: scripts/tracker/restore
        env:
          GITHUB_TOKEN: ${{ github.token }}
          TRACKER_KEY: ${{ secrets.TRACKER_KEY }}
          RECOVER: ${{ inputs.recover }}
      - name: Sweep
        timeout-minutes: 315 # Should it overrun, there is still time to save.
        run: exec ./run sweep --device "$DEVICE" --for "$TIME" --no-alerts
      - &seal
        name: Encrypt the state
        id: seal
        if: always() && steps.restore.outcome == 'success'
        run: scripts/tracker/seal
        env:
          GITHUB_TOKEN: ${{ github.token }}
          TRACKER_KEY: ${{ secrets.TRACKER_KEY }}
      - &save
        name: Save the state
        id: save
        if: always() && steps.seal.outcome == 'success'
        uses: actions/upload-artifact@v7
        with:
          name: tracker-state-${{ github.job }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/state.gpg
          if-no-files-found: error
          compression-level: 0

  gpu:
    if: &wants-gpu vars.TRACKER_GPU_RUNNER != '' && (github.event.schedule == '23 16 * * *' || inputs.device == 'cuda')
    # A re-run may leave out `await-gpu`, so it is sent where it can be refused without waiting.
    runs-on: ${{ github.run_attempt == 1 && vars.TRACKER_GPU_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 360
    env:
      DEVICE: cuda
      TIME: ${{ vars.TRACKER_GPU_TIME || '40m' }}
    outputs: *saved
    steps: *sweep

  await-gpu:
    if: *wants-gpu
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    permissions:
      actions: write # To cancel this run.
      contents: read
    steps:
      - *checkout
      - name: Give up if the GPU runner is offline
        run: scripts/tracker/await-gpu
        env:
          GITHUB_TOKEN: ${{ github.token }}

  publish:
    needs: [cpu, gpu]
    if: ${{ !cancelled() && (needs.cpu.outputs.state || needs.gpu.outputs.state) }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      actions: read
      contents: read
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - *checkout
      - *python
      - *set-up
      - *install
      - &restore
        name: Restore the state
        id: restore
        run: scripts/tracker/restore
        env:
          GITHUB_TOKEN: ${{ github.token }}
          TRACKER_KEY: ${{ secrets.TRACKER_KEY }}
          EXPECTED: ${{ needs.cpu.outputs.state || needs.gpu.outputs.state }}
      - name: Write the site
        run: |
          ./run publish "$RUNNER_TEMP/site" --url "$COMPILEWATCH_PUBLIC_URL"
          echo "$TRACKER_SAVED_AT" >"$RUNNER_TEMP/site/saved-at.txt"
          chmod -R a+rX "$RUNNER_TEMP/site"
      - uses: actions/upload-pages-artifact@v5
        with:
          name: site-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site
      - name: Deploy the site
        id: deploy
        uses: actions/deploy-pages@v5
        with:
          artifact_name: site-${{ github.run_attempt }}
      - name: Check that it is served
        run: scripts/tracker/check-site

  # Alerts wait until the site is up. Then their links work, and its export knows of every one that is sent.
  alert:
    needs: [cpu, gpu, publish]
    if: ${{ !cancelled() && needs.publish.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - *checkout
      - *python
      - *set-up
      - *install
      - *restore
      - name: Send the alerts that are due
        timeout-minutes: 30
        run: exec ./run deliver
        env:
          ALERT_WEBHOOK_URL: ${{ secrets.ALERT_WEBHOOK_URL }}
          ALERT_WEBHOOK_SECRET: ${{ secrets.ALERT_WEBHOOK_SECRET }}
          ALERT_CHAT_URL: ${{ secrets.ALERT_CHAT_URL }}
          ALERT_EMAIL: ${{ secrets.ALERT_EMAIL }}
          COMPILEWATCH_ALERTS__SMTP__PASSWORD: ${{ secrets.ALERT_SMTP_PASSWORD }}
          COMPILEWATCH_GITHUB__TOKEN: ${{ secrets.ALERT_GITHUB_TOKEN }}
      - *seal
      - *save
      - name: Warn before GitHub turns the schedule off
        if: ${{ !cancelled() && github.event_name == 'schedule' }}
        run: scripts/tracker/check-activity
        env:
          GITHUB_TOKEN: ${{ github.token }}
