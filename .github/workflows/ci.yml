name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  # Linters, the tests with and without R, wheels for each system, the manual, and installed copies.
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      RLMEM_WITHOUT_DATA: "1" # the authors' data are not ours to put on a public runner
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run
  # The oldest and newest Python that the README claims for each system, with no compiler.
  systems:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
        python: ["3.11", "3.15"]
        include:
          - { os: macos-15-intel, python: "3.11" }
          - { os: macos-15-intel, python: "3.13" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      PIP_ONLY_BINARY: ":all:"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python run.py demo
      - name: The tests of files, folders and processes
        run: >-
          python run.py test tests/data tests/report/test_folder.py tests/report/test_swap.py
          tests/core/test_workers.py tests/core/test_compiling.py tests/core/test_console.py
