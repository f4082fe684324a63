name: CudaBloat
description: >-
  Record the size of a CUDA build on a push, check the budgets, and give a pull request one
  comment with the verdict and what has changed.

inputs:
  build:
    description: >-
      The build tree, or another input of cudabloat. With neither this nor `packages`, the action
      only installs.
    default: ""
  packages:
    description: A folder of wheels or other packages, such as dist, to check against their budgets.
    default: ""
  label:
    description: The name of this job's build, where a matrix has several. Each gets its own comment.
    default: ""
  against:
    description: If true, growth budgets are judged against the base's record, and need no baseline.
    default: "false"
  token:
    description: The token that writes the comment. If it is empty, there is no comment.
    default: ${{ github.token }}
  author:
    description: The account that the token belongs to. Only its comment is ever edited.
    default: github-actions[bot]

runs:
  using: composite
  steps:
    - name: Install
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/install.sh"

    - name: Check, and then compare or record
      if: inputs.build != '' || inputs.packages != ''
      shell: bash
      env:
        SIZE_BUILD: ${{ inputs.build }}
        SIZE_PACKAGES: ${{ inputs.packages }}
        SIZE_LABEL: ${{ inputs.label }}
        SIZE_AGAINST: ${{ inputs.against }}
        SIZE_TOKEN: ${{ inputs.token }}
        SIZE_AUTHOR: ${{ inputs.author }}
        SIZE_BASE: ${{ github.event.pull_request.base.ref }}
        SIZE_REQUEST: ${{ github.event.pull_request.number }}
      run: |
        if [ "$GITHUB_EVENT_NAME" = push ]; then export SIZE_PUSH_TO=origin; fi
        export SIZE_WORKSPACE="$GITHUB_WORKSPACE" SIZE_SUMMARY="$GITHUB_STEP_SUMMARY"
        bash "$GITHUB_ACTION_PATH/size.sh"
