name: Hosts

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  host:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, triplet: x64-linux-dynamic }
          - { runner: ubuntu-24.04-arm, triplet: arm64-linux-dynamic }
          - { runner: macos-15, triplet: arm64-osx-dynamic }
          - { runner: windows-2025, triplet: x64-mingw-dynamic }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install what libexif's build needs
        if: runner.os != 'Windows'
        run: |
          if [[ $RUNNER_OS == macOS ]]; then
            brew install autoconf automake gettext libtool
          else
            sudo apt-get update && sudo apt-get install -y autopoint gettext libtool
          fi
      - name: Build and try the wheels
        run: pipx run cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.runner }}
          path: dist
      - name: Run the unit tests and the demo
        env:
          CC: gcc
          CXX: g++
        run: |
          test -d build/vcpkg || git clone --depth 1 --branch 2025.12.12 https://github.com/microsoft/vcpkg build/vcpkg
          cmake --preset release --toolchain build/vcpkg/scripts/buildsystems/vcpkg.cmake \
            -DVCPKG_TARGET_TRIPLET=${{ matrix.triplet }} -DVCPKG_HOST_TRIPLET=${{ matrix.triplet }} \
            -DVCPKG_MANIFEST_FEATURES=tests -DCMAKE_COMPILE_WARNING_AS_ERROR=OFF
          cmake --build build/release --target ptec unit_tests
          # Those left out need Qualcomm's libraries.
          build/release/unit_tests --gtest_brief=1 '--gtest_filter=-QnnCompiler.*:QnnEmulator.*'
          scripts/demo.sh build/demo build/release/ptec

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist
