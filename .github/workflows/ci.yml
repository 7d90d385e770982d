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
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: |
            constraints.txt
            pyproject.toml
      # The default build brings several GB of CUDA. `make` keeps a torch that is there.
      - name: Install torch for the CPU
        run: |
          python3 -m venv .venv
          .venv/bin/pip install --quiet --no-deps -c constraints.txt torch --index-url https://download.pytorch.org/whl/cpu
      - run: .ci/run
