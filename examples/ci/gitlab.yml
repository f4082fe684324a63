# A GitLab job: copy it into .gitlab-ci.yml. It needs no GPU. SIZE_TOKEN is a masked CI variable with
# an access token that has the scopes api and write_repository. On GitLab.com, a project access
# token needs a paid tier, and a personal one does not.
cuda-size:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      # An older pipeline must not overwrite the comment of a newer one.
      interruptible: true
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    # Where CudaBloat comes from. They stand here because a fork gets no CI variables.
    SIZE_REPOSITORY: https://example.com/OWNER/cudabloat.git
    SIZE_COMMIT: COMMIT
    SIZE_BUILD: build
    # Growth is measured from the record of the base, so there are no baselines to commit.
    SIZE_AGAINST: "true"
    # If the script makes wheels before its last step, name their folder too:
    # SIZE_PACKAGES: dist
  before_script:
    - SIZE_SOURCE=$(mktemp -d)
    - git clone --quiet "$SIZE_REPOSITORY" "$SIZE_SOURCE"
    - git -C "$SIZE_SOURCE" checkout --quiet "$SIZE_COMMIT"
    - pip install "$SIZE_SOURCE" cmake ninja "cuda-toolkit[nvcc,cudart,cccl]==13.5.0"
    - export CUDACXX="$(python -c 'import nvidia; print(*nvidia.__path__)')/cu13/bin/nvcc"
  script:
    - cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCUDABLOAT_MODE=warn
    - cmake --build build
    - |
      export SIZE_BASE="$CI_MERGE_REQUEST_TARGET_BRANCH_NAME" SIZE_REQUEST="$CI_MERGE_REQUEST_IID"
      export SIZE_WORKSPACE="$CI_PROJECT_DIR"
      if [ -z "$SIZE_BASE" ] && [ -n "$SIZE_TOKEN" ]; then
        export SIZE_PUSH_TO="${CI_PROJECT_URL%%://*}://oauth2:$SIZE_TOKEN@${CI_PROJECT_URL#*://}.git"
      elif [ -n "$SIZE_BASE" ] && [ "$CI_PROJECT_ID" != "$CI_MERGE_REQUEST_PROJECT_ID" ]; then
        export SIZE_FETCH_FROM="$CI_MERGE_REQUEST_PROJECT_URL.git"
      fi
      bash "$SIZE_SOURCE/examples/ci/size.sh"
  # Only without SIZE_AGAINST: the new baselines, for a contributor who lacks this toolkit.
  artifacts:
    when: on_failure
    paths: [cudabloat-baseline.patch]
