# Each entry of .ci/matrix, on each system.
name: matrix

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  entries:
    runs-on: ubuntu-latest
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: echo "names=$(.ci/matrix --list | jq -Rnc '[inputs]')" >> "$GITHUB_OUTPUT"

  test:
    needs: entries
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        entry: ${{ fromJSON(needs.entries.outputs.names) }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/matrix "$ENTRY" -- -n auto
        env:
          ENTRY: ${{ matrix.entry }}
