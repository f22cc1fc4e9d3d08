name: Systems

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    defaults:
      run:
        shell: bash
    steps:
      # The tests compare saved files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup update stable
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --release --locked

      # On Linux the wheel is built in a container, into a folder that is not the cache's.
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist --target-dir wheel-build
          manylinux: 2_28
      - name: The wheel installs, trains and adapts
        run: |
          pip install dist/*.whl
          kintok train --pairs tests/data/sample.tsv:en,fr --out tok
          kintok adapt sentence-transformers/all-MiniLM-L6-v2 --pairs tests/data/sample.tsv:en,fr --out adapted
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.system }}
          path: dist
