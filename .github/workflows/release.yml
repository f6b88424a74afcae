# A tag builds the command and both wheels for each platform, and drafts a release of them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: cargo test --locked
      - if: github.ref_type == 'tag'
        run: test "$(target/debug/stipule --version)" = "stipule ${GITHUB_REF_NAME#v}"

  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-latest, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-latest, target: aarch64-apple-darwin}
          - {runner: windows-latest, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: The command's wheel
        uses: PyO3/maturin-action@v1
        with:
          manylinux: "2_28"
          args: --release --locked --manifest-path crates/cli/Cargo.toml --out dist
      - name: The library's wheel
        uses: PyO3/maturin-action@v1
        with:
          manylinux: "2_28"
          args: --release --locked --manifest-path crates/python/Cargo.toml --out dist
      - name: Try them
        run: |
          python -m pip install dist/*.whl
          stipule demo
          python -c "import stipule; assert stipule.Gate({}, [{'name': 't', 'parameters': {}}]).task().call('t', {'x': 1}).status == 'INVALID_ARGUMENT'"
      - name: The command alone, out of its wheel
        run: |
          python -m zipfile --extract dist/stipule_cli-*.whl wheel
          mkdir archive && cp wheel/*.data/scripts/* README.md LICENSE-* archive && chmod +x archive/stipule*
          mkdir out && cp dist/* out && tar -czf "out/stipule-${{ matrix.target }}.tar.gz" -C archive .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: out

  draft:
    if: github.ref_type == 'tag'
    needs: [test, build]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          sha256sum -- * > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" --generate-notes -- *
        env:
          GH_TOKEN: ${{ github.token }}
