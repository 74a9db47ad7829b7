# Builds the packages of a tag, and attaches them to a draft release. It publishes to no registry.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, wheel: manylinux_2_35_x86_64}
          - {runner: ubuntu-22.04-arm, wheel: manylinux_2_35_aarch64}
          - {runner: macos-14, wheel: macosx_11_0_arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - uses: actions/setup-node@v4
        with: {node-version: 22}
      - run: rustup default 1.95
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y wrk
          rustup component add llvm-tools
          packaging/build
      - if: runner.os != 'Linux'
        run: cargo build --locked --release && mkdir target/dist && cp target/release/cameleer target/dist
      - name: The tag is the version
        run: test "v$(target/dist/cameleer --version | cut -d ' ' -f 2)" = "$GITHUB_REF_NAME"
      - run: packaging/wheel target/dist/cameleer ${{ matrix.wheel }}
      - run: packaging/npm target/dist/cameleer
      - run: packaging/check-installs
      - if: runner.os == 'Linux'
        run: packaging/deb target/dist/cameleer && mv target/*.deb target/packages
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.wheel }}
          path: target/packages/*

  draft:
    needs: build
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {path: built}
      # Each machine has packed the same SDK under the same name.
      - run: mkdir packages && find built -type f -exec cp {} packages \;
      - run: gh release create "$GITHUB_REF_NAME" packages/* --draft --repo "$GITHUB_REPOSITORY" --notes 'See CHANGELOG.md.'
        env:
          GH_TOKEN: ${{ github.token }}
