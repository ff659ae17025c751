name: policy
on: [pull_request]
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install nbreplay
        # Set this variable of the repository to your copy's pinned git URL, or to a wheel.
        run: pip install "$SOURCE"
        env:
          SOURCE: ${{ vars.NBREPLAY_SOURCE }}
      - name: Check
        run: nbreplay check --junit gate.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gate
          path: gate.xml
