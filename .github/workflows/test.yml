name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - run: .ci/run

  others:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-14, windows-2022]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 && rustup default 1.95
      - run: cargo test --locked --package sandfs-core --package sandfs-nfs --package sandfs-mcp

  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, macos-14, windows-2022]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95 && rustup default 1.95
      - run: python -m pip wheel --no-deps --wheel-dir dist .
      - run: python -m pip install dist/*.whl
      - run: python tests/systems/round_trip.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - name: Install the Client for NFS
        if: runner.os == 'Windows'
        shell: powershell
        run: Install-WindowsFeature NFS-Client
      - name: Work and run commands in a copy
        run: python tests/systems/real_mount.py copy
      - name: Work and run commands in an NFS mount
        if: ${{ !cancelled() }}
        timeout-minutes: 30
        run: python tests/systems/real_mount.py nfs
