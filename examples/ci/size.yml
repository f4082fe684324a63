# A GitHub Actions workflow: copy it to .github/workflows. It builds a pull request and its base,
# posts their diff as a comment, and then enforces the budgets. It needs no GPU.
name: CUDA size

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  size:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          path: head
      - uses: actions/checkout@v4
        with:
          path: base
          ref: ${{ github.event.pull_request.base.sha }}
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      # The repository variable CUDABLOAT says where to get it, such as git+https://...@<commit>.
      - name: Install
        env:
          CUDABLOAT: ${{ vars.CUDABLOAT }}
        run: |
          pip install "$CUDABLOAT" cmake ninja "cuda-toolkit[nvcc,cudart,cccl]==13.5.0"
          echo "CUDACXX=$(python -c 'import nvidia; print(*nvidia.__path__)')/cu13/bin/nvcc" >> "$GITHUB_ENV"

      # With warnings only, so that a change over budget gets its comment too.
      - name: Build
        run: |
          for side in base head; do
            cmake -S "$side" -B "$side/build" -G Ninja -DCMAKE_BUILD_TYPE=Release -DCUDABLOAT_MODE=warn
            cmake --build "$side/build"
          done

      - name: Diff
        run: |
          cudabloat diff base/build head/build --format markdown -o size.md
          cat size.md >> "$GITHUB_STEP_SUMMARY"

      # A pull request from a fork may not write comments, and has the summary alone.
      - name: Comment
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: gh pr comment "$PULL_REQUEST" --body-file size.md --edit-last --create-if-none

      - name: Check
        run: cudabloat check head/build
