# A GitHub Actions workflow: copy it to .github/workflows. It needs no GPU.
# In both places, OWNER/cudabloat and COMMIT say where CudaBloat comes from.
name: CUDA size

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: write # to push the records
  pull-requests: write # to comment

# An older run of a pull request must not overwrite the comment of a newer one. Each push to main
# has a group of its own, since a run that is cancelled leaves no record.
concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  size:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: OWNER/cudabloat/examples/ci@COMMIT

      - name: Install the toolkit
        run: |
          pip install cmake ninja "cuda-toolkit[nvcc,cudart,cccl]==13.5.0"
          echo "CUDACXX=$(python -c 'import nvidia; print(*nvidia.__path__)')/cu13/bin/nvcc" >> "$GITHUB_ENV"

      # With warnings only, so that a change over budget gets its comment too.
      - name: Build
        run: |
          cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCUDABLOAT_MODE=warn
          cmake --build build

      - uses: OWNER/cudabloat/examples/ci@COMMIT
        with:
          build: build
          # Growth is measured from the record of the base, so there are no baselines to commit.
          against: true
          # If a step above makes wheels, name their folder too:
          # packages: dist

      # Only without `against`: the new baselines, for a contributor who lacks this toolkit.
      - uses: actions/upload-artifact@v7
        if: failure()
        with:
          name: cudabloat-baseline.patch
          path: cudabloat-baseline.patch
          if-no-files-found: ignore
