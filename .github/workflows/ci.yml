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
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Allow the address layout that g++ 12's sanitizers need
        run: sudo sysctl vm.mmap_rnd_bits=28
      # The rigs make namespaces and mounts, and the reaper's tests need the host's PIDs, so the container is privileged.
      # The checkout is copied because git refuses one that another user owns. There is no ../shared here: the tests
      # that need it are listed as skipped at the end of the log.
      - name: Lint and test on Debian 12
        run: >-
          docker run --rm --privileged --pid=host
          --volume "$PWD:/checkout:ro"
          --volume "$HOME/micromamba-bin/micromamba:/usr/local/bin/micromamba:ro"
          debian:12 sh -c 'cp -r /checkout /gpuward && exec /gpuward/.ci/run'
