# Adds the build steps that Python has planned for the targets.
#
# Every step runs one small script, which starts the analyzer only for device code that has changed.
#
# POST_BUILD makes `--target foo` enforce foo's budgets. The last step of `all`, cudabloat_patterns,
# does what POST_BUILD cannot: it checks a file that has changed since its link, brings back a deleted
# manifest, and audits all targets together. A companion, foo_cudabloat, does the first two for foo
# alone. It is in `all` only if nothing else there would check foo (see post_build.cmake).
#
# All that a verdict depends on must be known to the build tool, or a failed build could pass
# without a change. So budgets arrive in files and on the command line, never in the environment.

# Describe the build to Python, and carry out the plan that it returns. `hook/configure/steps.py`
# writes that plan as calls of the functions in this file.
function(_cudabloat_add_steps)
  _cudabloat_obstacle_below(obstacle "${CMAKE_SOURCE_DIR}")
  if(obstacle)
    _cudabloat_mark_tree_unchecked("${obstacle}")
    _cudabloat_strictest_mode(mode)
    _cudabloat_cannot_check(${mode} "${obstacle}"
                            "CudaBloat cannot work in this build, as\n ${obstacle}")
    return()
  endif()

  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  _cudabloat_describe_build("${state}")
  _cudabloat_run_hook(plan errors plan)
  if(NOT errors STREQUAL "")
    _cudabloat_report_failed_plan("${plan}" "${errors}")
    return()
  endif()
  cmake_language(EVAL CODE "${plan}")
  _cudabloat_write_manifest_index()
  # The project's own targets of these names take precedence.
  if(NOT TARGET cudabloat_accept)
    _cudabloat_add_accept(cudabloat_accept)
  endif()
  if(NOT TARGET cudabloat_report)
    _cudabloat_add_report()
  endif()
endfunction()

# Report that Python has made no plan. A budget that it has refused stops the configure step in any
# mode. Any other failure is ours, and is reported as the strictest mode of all projects asks.
function(_cudabloat_report_failed_plan plan errors)
  string(REGEX MATCH "[^\n]+$" cause "${errors}")
  _cudabloat_mark_tree_unchecked("configuring has failed (${cause})")
  _cudabloat_strictest_mode(mode)
  if(plan STREQUAL "refused")
    set(mode error)
  endif()
  # CMake leaves an indented line unwrapped.
  string(REPLACE "\n" "\n " errors " ${errors}")
  _cudabloat_cannot_check(${mode} "its Python package has failed (${cause})"
                          "CudaBloat cannot apply the budgets:\n${errors}")
endfunction()

# List the manifests for `cudabloat <build>`: some projects put their artifacts outside the build
# tree, and a target that is gone leaves its manifest behind.
function(_cudabloat_write_manifest_index)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  get_property(manifests GLOBAL PROPERTY _CUDABLOAT_MANIFESTS)
  _cudabloat_glob_pattern(pattern "${state}")
  file(GLOB old_indexes "${pattern}/*.manifests")
  if(old_indexes)
    file(REMOVE ${old_indexes})
  endif()
  file(GENERATE OUTPUT "${state}/all.$<CONFIG>.manifests"
       CONTENT "${CMAKE_BINARY_DIR}\n${manifests}")
endfunction()

# Add cudabloat_report. It depends on no target, as the page is most wanted when one of them fails.
function(_cudabloat_add_report)
  _cudabloat_add_cli_target(cudabloat_report "Writing the page for the last measurements"
                      browse --no-open "${CMAKE_BINARY_DIR}")
  set_property(TARGET cudabloat_report PROPERTY ADDITIONAL_CLEAN_FILES
               "${CMAKE_BINARY_DIR}/cudabloat.html")
endfunction()

# Add the target <name>, which runs `cudabloat` with the further arguments.
function(_cudabloat_add_cli_target name comment)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  get_property(python GLOBAL PROPERTY _CUDABLOAT_PYTHON)
  add_custom_target(${name}
    COMMAND "${python}" -m cudabloat ${ARGN}
    WORKING_DIRECTORY "${state}"
    COMMENT "${comment}"
    USES_TERMINAL VERBATIM)
  set_property(TARGET ${name} PROPERTY FOLDER CudaBloat)
endfunction()

function(_cudabloat_log text)
  message(VERBOSE "CudaBloat: ${text}")
endfunction()

# Write the request, which tells the steps of <target> what only generator expressions know.
function(_cudabloat_write_request target manifest text)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  set(stem "${state}/${target}.$<CONFIG>")
  file(GENERATE OUTPUT "${stem}.request" CONTENT "${text}" TARGET ${target})
  set_property(DIRECTORY APPEND PROPERTY ADDITIONAL_CLEAN_FILES "${manifest}" "${stem}.done")
  set_property(GLOBAL APPEND_STRING PROPERTY _CUDABLOAT_MANIFESTS "${manifest}\n")
endfunction()

# Keep the generator expressions of <target>'s budgets in a property of that target. Its command
# evaluates them from there, and so changes when their values do.
function(_cudabloat_set_token target expressions)
  set_property(TARGET ${target} PROPERTY _CUDABLOAT_TOKEN "${expressions}")
endfunction()

function(_cudabloat_set_script script)
  get_property(python GLOBAL PROPERTY _CUDABLOAT_PYTHON)
  set_property(GLOBAL PROPERTY _CUDABLOAT_SCRIPT "${python}" -S "${script}")
endfunction()

# Make the step of <target> run the script. post_build.cmake or cudabloat_add_file() has added that
# step, with an empty command.
function(_cudabloat_set_check_command target)
  get_property(script GLOBAL PROPERTY _CUDABLOAT_SCRIPT)
  set_property(TARGET ${target} PROPERTY _CUDABLOAT_COMMAND ${script} ${ARGN})
endfunction()

# Add <name>, the companion of <target>. It runs when the <files>, the budgets or the
# manifest change. $<TARGET_FILE> is not allowed in OUTPUT, so the manifest is named in a DEPFILE.
function(_cudabloat_add_companion name target in_all files)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  get_property(script GLOBAL PROPERTY _CUDABLOAT_SCRIPT)
  set(state_name "${target}.$<CONFIG>")
  _cudabloat_add_stamp_target(${name} ${in_all} "${state_name}"
    COMMAND ${script} "--stamp=${state_name}" "${state_name}"
    DEPENDS "${files}" "${state}/${state_name}.request" "${state}/${target}.plan"
    COMMENT "Checking the CUDA budgets of ${target}")
  add_dependencies(${name} ${target})
endfunction()

# Add <name>, the companion of a custom <target> that has no POST_BUILD. It runs in every build, as
# that target does.
function(_cudabloat_add_custom_companion name target in_all)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  _cudabloat_command_from_property(command ${target})
  add_custom_target(${name}
    COMMAND "${command}"
    WORKING_DIRECTORY "${state}"
    COMMENT "Checking the CUDA budgets of ${target}"
    COMMAND_EXPAND_LISTS VERBATIM)
  if(in_all)
    set_property(TARGET ${name} PROPERTY EXCLUDE_FROM_ALL OFF)
  endif()
  set_property(TARGET ${name} PROPERTY FOLDER CudaBloat)
  add_dependencies(${name} ${target})
endfunction()

# Add <target>_dump, which dumps to <folder> once <checking_target> has written the <manifest>.
function(_cudabloat_add_dump target checking_target manifest folder)
  # The name is a common one, and the project's own target takes precedence.
  if(NOT TARGET ${target}_dump)
    get_property(options TARGET ${target} PROPERTY CUDABLOAT_DUMP_OPTIONS)
    _cudabloat_add_cli_target(${target}_dump "Dumping the SASS and PTX of ${target}"
                        dump "${manifest}" -o "${folder}" ${options})
    add_dependencies(${target}_dump ${checking_target})
  endif()
endfunction()

# Add <target>_accept, and configure again when a baseline of <target> changes. The further
# arguments are the folders of its baselines.
function(_cudabloat_add_ratchet target)
  foreach(folder IN LISTS ARGN)
    _cudabloat_glob_pattern(pattern "${folder}")
    _cudabloat_can_watch_glob(can_watch "${folder}")
    if(can_watch)
      file(GLOB_RECURSE baselines CONFIGURE_DEPENDS "${pattern}/*")
    else()
      file(GLOB_RECURSE baselines "${pattern}/*")
    endif()
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${baselines})
  endforeach()
  # The project's own target of that name takes precedence.
  if(NOT TARGET ${target}_accept AND NOT target STREQUAL "cudabloat")
    _cudabloat_add_accept(${target}_accept ${target})
  endif()
endfunction()

# Add the target <name>, which accepts the targets that follow, or else all. It depends on none, as
# those with a growth budget fail until it has run.
function(_cudabloat_add_accept name)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  _cudabloat_hook_command(command accept "--config=$<CONFIG>" ${ARGN})
  add_custom_target(${name}
    COMMAND ${command}
    WORKING_DIRECTORY "${state}"
    COMMENT "Accepting the last measurements as the baseline"
    VERBATIM)
  set_property(TARGET ${name} PROPERTY FOLDER CudaBloat)
endfunction()

# Add the final audit as <name>. It runs after the <checking_targets> when the <inputs> change.
#
# A budget for several targets need judge something in only one of them, and that is certain only
# when all are built.
function(_cudabloat_add_final_audit name inputs checking_targets)
  set(state_name "cudabloat_patterns.$<CONFIG>")
  get_property(script GLOBAL PROPERTY _CUDABLOAT_SCRIPT)
  _cudabloat_add_stamp_target(${name} ON "${state_name}"
    COMMAND ${script} "--stamp=${state_name}" "--audit=$<CONFIG>"
    DEPENDS ${inputs}
    COMMENT "Checking the CUDA budgets of all targets")
  if(NOT checking_targets STREQUAL "")
    add_dependencies(${name} ${checking_targets})
  endif()
endfunction()

# Add the target <name>, which runs a custom command until it has succeeded on its inputs. The
# further arguments go to add_custom_command(). The command must touch <state_name>.stamp and
# <state_name>.d.
function(_cudabloat_add_stamp_target name in_all state_name)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  set(stamp "${state}/${state_name}.stamp")
  set(depfile DEPFILE "${state}/${state_name}.d")
  # Before 3.28, CMake reads freed memory for a DEPFILE that several configurations can build.
  _cudabloat_is_cross_config(is_cross_config)
  if(is_cross_config AND CMAKE_VERSION VERSION_LESS 3.28)
    set(depfile "")
  endif()
  add_custom_command(
    OUTPUT "${stamp}"
    ${ARGN}
    ${depfile}
    WORKING_DIRECTORY "${state}"
    COMMAND_EXPAND_LISTS VERBATIM)
  if(in_all)
    add_custom_target(${name} ALL DEPENDS "${stamp}")
  else()
    add_custom_target(${name} DEPENDS "${stamp}")
  endif()
  set_property(TARGET ${name} PROPERTY FOLDER CudaBloat)
endfunction()

# Set <out> to the command that touches a step's stamp. It touches the depfile too, as a step whose
# command stays empty writes none, and CMake would warn of that.
function(_cudabloat_touch_command out state_name)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  set(stem "${state}/${state_name}")
  set(${out} "${CMAKE_COMMAND}" -E touch "${stem}.d" "${stem}.stamp" PARENT_SCOPE)
endfunction()

# Set <out> to whether the build of one configuration can make the files of another.
function(_cudabloat_is_cross_config out)
  get_directory_property(configs DIRECTORY "${CMAKE_SOURCE_DIR}" DEFINITION CMAKE_CROSS_CONFIGS)
  string(COMPARE NOTEQUAL "${configs}" "" is_cross_config)
  set(${out} ${is_cross_config} PARENT_SCOPE)
endfunction()
