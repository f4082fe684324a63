# The build steps of the targets that are watched.
#
# POST_BUILD makes `--target foo` enforce foo's budgets. A companion target, foo_cudabloat, does
# what POST_BUILD cannot: it checks again without a link, brings back a deleted manifest, and covers
# the targets that have no POST_BUILD (see attach.cmake). After a link both run, and the second
# finds its work done.
#
# A target that shows no sign of CUDA before it is built gets only a cheap look after its link. All
# of those have one companion together, cudabloat_patterns.
#
# All that a verdict depends on must be known to the build tool, or a failed build could turn green
# without a change. So budgets arrive in files and on the command line, never in the environment.

# `hook/steps.py` words the plan as calls of the functions in this file.
function(_cudabloat_add_steps)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  _cudabloat_describe_build("${state}")
  _cudabloat_call(plan errors plan)
  if(NOT errors STREQUAL "")
    _cudabloat_report_no_plan("${plan}" "${errors}")
    return()
  endif()
  cmake_language(EVAL CODE "${plan}")
  _cudabloat_write_index()
  _cudabloat_add_accept(cudabloat_accept)
  _cudabloat_add_report()
endfunction()

# A budget that is refused stops any mode. Any other failure is ours, and goes by the strictest.
function(_cudabloat_report_no_plan plan errors)
  string(REGEX MATCH "[^\n]+$" cause "${errors}")
  _cudabloat_mark_tree_unchecked("configuring has failed (${cause})")
  get_property(modes GLOBAL PROPERTY _CUDABLOAT_MODES)
  if(plan STREQUAL "refused" OR "error" IN_LIST modes)
    set(mode error)
  elseif("warn" IN_LIST modes)
    set(mode warn)
  else()
    set(mode maintainer)
  endif()
  # CMake leaves an indented line unwrapped.
  string(REPLACE "\n" "\n " errors " ${errors}")
  _cudabloat_cannot_check(${mode} "its Python package has failed (${cause})"
                          "CudaBloat cannot apply the budgets:\n${errors}")
endfunction()

# List the manifests for `cudabloat <build>`: some projects put their artifacts outside the build
# tree, and a target that is gone leaves its manifest behind.
function(_cudabloat_write_index)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  get_property(manifests GLOBAL PROPERTY _CUDABLOAT_MANIFESTS)
  string(REGEX REPLACE "[][*?]" "?" pattern "${state}")
  file(GLOB of_other_configurations "${pattern}/*.manifests")
  if(of_other_configurations)
    file(REMOVE ${of_other_configurations})
  endif()
  file(GENERATE OUTPUT "${state}/all.$<CONFIG>.manifests"
       CONTENT "${CMAKE_BINARY_DIR}\n${manifests}")
endfunction()

# This depends on no target, as the page is most wanted when one of them fails.
function(_cudabloat_add_report)
  _cudabloat_add_verb(cudabloat_report "Writing the page for the last measurements"
                      browse --no-open "${CMAKE_BINARY_DIR}")
  set_property(TARGET cudabloat_report PROPERTY ADDITIONAL_CLEAN_FILES
               "${CMAKE_BINARY_DIR}/cudabloat.html")
endfunction()

# Add the target <name>, which runs the command line with the other arguments.
function(_cudabloat_add_verb name comment)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  get_property(python GLOBAL PROPERTY _CUDABLOAT_PYTHON)
  add_custom_target(${name}
    COMMAND "${python}" -m cudabloat ${ARGN}
    WORKING_DIRECTORY "${state}"
    COMMENT "${comment}"
    USES_TERMINAL VERBATIM)
  set_property(TARGET ${name} PROPERTY FOLDER CudaBloat)
endfunction()

function(_cudabloat_say text)
  message(VERBOSE "CudaBloat: ${text}")
endfunction()

# Tell the steps of <target> what only generator expressions know.
function(_cudabloat_request target manifest text)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  set(job "${state}/${target}.$<CONFIG>")
  file(GENERATE OUTPUT "${job}.request" CONTENT "${text}" TARGET ${target})
  set_property(DIRECTORY APPEND PROPERTY ADDITIONAL_CLEAN_FILES "${manifest}" "${job}.done")
  set_property(GLOBAL APPEND_STRING PROPERTY _CUDABLOAT_MANIFESTS "${manifest}\n")
endfunction()

# Keep generator expressions of <target>'s budgets where they are evaluated for that target.
function(_cudabloat_token target expressions)
  set_property(TARGET ${target} PROPERTY _CUDABLOAT_TOKEN "${expressions}")
endfunction()

# Fill in the command that attach.cmake or cudabloat_add_file() has made room for.
function(_cudabloat_check target)
  _cudabloat_command(command check ${ARGN})
  set_property(TARGET ${target} PROPERTY _CUDABLOAT_COMMAND ${command})
endfunction()

# Fill it in with the look of <script>, which starts the analyzer where there is need.
function(_cudabloat_look target script)
  get_property(python GLOBAL PROPERTY _CUDABLOAT_PYTHON)
  set_property(TARGET ${target} PROPERTY _CUDABLOAT_COMMAND "${python}" -S "${script}" ${ARGN})
endfunction()

# $<TARGET_FILE> is not allowed in OUTPUT, so the manifest is named in a DEPFILE.
function(_cudabloat_companion target in_all files script)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  get_property(python GLOBAL PROPERTY _CUDABLOAT_PYTHON)
  set(job "${target}.$<CONFIG>")
  _cudabloat_add_stamp(${target}_cudabloat ${in_all} "${job}"
    COMMAND "${python}" -S "${script}" "${job}"
    DEPENDS "${files}" "${state}/${job}.request" "${state}/${target}.plan"
    COMMENT "Checking the CUDA budgets of ${target}")
  add_dependencies(${target}_cudabloat ${target})
endfunction()

# <checker> is the target that writes the <manifest>.
function(_cudabloat_dump target checker manifest folder)
  # The name is a common one, and the project's own target goes first.
  if(NOT TARGET ${target}_dump)
    get_property(options TARGET ${target} PROPERTY CUDABLOAT_DUMP_OPTIONS)
    _cudabloat_add_verb(${target}_dump "Dumping the SASS and PTX of ${target}"
                        dump "${manifest}" -o "${folder}" ${options})
    add_dependencies(${target}_dump ${checker})
  endif()
endfunction()

# <target> has a growth budget, and the other arguments are the folders of its baselines.
function(_cudabloat_ratchet target)
  foreach(folder IN LISTS ARGN)
    string(REGEX REPLACE "[][*?]" "?" pattern "${folder}")
    file(GLOB_RECURSE baselines CONFIGURE_DEPENDS "${pattern}/*")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${baselines})
  endforeach()
  # The project's own target of that name goes first.
  if(NOT TARGET ${target}_accept AND NOT target STREQUAL "cudabloat")
    _cudabloat_add_accept(${target}_accept ${target})
  endif()
endfunction()

# Add the target <name>, which accepts the targets that follow, or else all. It depends on none, as
# those with a growth budget fail until it has run.
function(_cudabloat_add_accept name)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  _cudabloat_command(command accept "--config=$<CONFIG>" ${ARGN})
  add_custom_target(${name}
    COMMAND ${command}
    WORKING_DIRECTORY "${state}"
    COMMENT "Accepting the last measurements as the baseline"
    VERBATIM)
  set_property(TARGET ${name} PROPERTY FOLDER CudaBloat)
endfunction()

# A budget for several targets need find something to judge in only one of them, which shows for
# certain only when all are built. The <checkers> are the targets that make the <inputs>.
function(_cudabloat_audit inputs checkers)
  set(job "cudabloat_patterns.$<CONFIG>")
  _cudabloat_command(command audit "--config=$<CONFIG>")
  _cudabloat_touch_command(touch "${job}")
  _cudabloat_add_stamp(cudabloat_patterns ON "${job}"
    COMMAND ${command}
    COMMAND ${touch}
    DEPENDS ${inputs}
    COMMENT "Checking that each CUDA budget has judged something")
  if(NOT checkers STREQUAL "")
    add_dependencies(cudabloat_patterns ${checkers})
  endif()
endfunction()

# Add the target <name>, which runs a custom command until it has succeeded on its inputs. The
# command must then touch <job>.stamp and <job>.d.
function(_cudabloat_add_stamp name in_all job)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  set(stamp "${state}/${job}.stamp")
  add_custom_command(
    OUTPUT "${stamp}"
    ${ARGN}
    DEPFILE "${state}/${job}.d"
    WORKING_DIRECTORY "${state}"
    COMMAND_EXPAND_LISTS VERBATIM)
  if(in_all)
    add_custom_target(${name} ALL DEPENDS "${stamp}")
  else()
    add_custom_target(${name} DEPENDS "${stamp}")
  endif()
  set_property(TARGET ${name} PROPERTY FOLDER CudaBloat)
endfunction()

# A step that stays empty writes no depfile, and CMake would warn of that.
function(_cudabloat_touch_command out job)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  set(${out} "${CMAKE_COMMAND}" -E touch "${state}/${job}.d" "${state}/${job}.stamp" PARENT_SCOPE)
endfunction()
