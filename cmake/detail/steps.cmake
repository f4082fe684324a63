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

function(_cudabloat_add_steps)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  _cudabloat_describe_build("${state}/build.txt")
  _cudabloat_call(plan errors plan build.txt)
  if(NOT errors STREQUAL "")
    _cudabloat_report_no_plan("${plan}" "${errors}")
    return()
  endif()

  foreach(line IN LISTS plan)
    string(REPLACE "\t" ";" words "${line}")
    list(POP_FRONT words verb)
    cmake_language(CALL _cudabloat_${verb} ${words})
  endforeach()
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

# Give a CUDA target all its steps. <digest> changes with its budgets from TOML. The other arguments
# are the OBJECT libraries that it links, which cannot have a POST_BUILD of their own.
function(_cudabloat_measure target in_all digest)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  _cudabloat_write_request(${target} ${digest})
  _cudabloat_step_arguments(arguments ${target} ${ARGN})
  _cudabloat_command(command check ${arguments})
  set_property(TARGET ${target} PROPERTY _CUDABLOAT_COMMAND ${command})

  # $<TARGET_FILE> is not allowed in OUTPUT, so the manifest is named in a DEPFILE.
  set(job "${target}.$<CONFIG>")
  _cudabloat_outputs(files manifest ${target})
  _cudabloat_command(command check "${job}")
  _cudabloat_add_stamp(${target}_cudabloat ${in_all} "${job}"
    COMMAND ${command}
    DEPENDS "${files}" "${state}/${job}.request" "${state}/${target}.plan"
    COMMENT "Checking the CUDA budgets of ${target}")
  add_dependencies(${target}_cudabloat ${target})
  set_property(TARGET ${target} PROPERTY _CUDABLOAT_CHECKED_BY ${target}_cudabloat)
  _cudabloat_add_dump(${target})
endfunction()

# Give any other target the look of <script>, which starts the analyzer where there is need.
function(_cudabloat_look target script digest)
  get_property(python GLOBAL PROPERTY _CUDABLOAT_PYTHON)
  _cudabloat_write_request(${target} ${digest})
  _cudabloat_step_arguments(arguments ${target} ${ARGN})
  set_property(TARGET ${target} PROPERTY _CUDABLOAT_COMMAND "${python}" -S "${script}" ${arguments})
endfunction()

# Fill in the command that cudabloat_add_file() has made room for.
function(_cudabloat_measure_file target digest)
  _cudabloat_write_request(${target} ${digest})
  _cudabloat_step_arguments(arguments ${target})
  _cudabloat_command(command check ${arguments})
  set_property(TARGET ${target} PROPERTY _CUDABLOAT_COMMAND ${command})
  set_property(TARGET ${target} PROPERTY _CUDABLOAT_CHECKED_BY ${target})
  _cudabloat_add_dump(${target})
endfunction()

# Tell the steps of <target> what only generator expressions know, and set the target's token.
function(_cudabloat_write_request target digest)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  get_property(properties GLOBAL PROPERTY _CUDABLOAT_PROPERTIES)
  _cudabloat_budget_lines(budgets ${target} ${properties})
  _cudabloat_outputs(files manifest ${target})
  set_property(GLOBAL APPEND_STRING PROPERTY _CUDABLOAT_MANIFESTS "${manifest}\n")
  get_property(binary_dir TARGET ${target} PROPERTY BINARY_DIR)
  get_property(type TARGET ${target} PROPERTY TYPE)

  string(CONCAT request
    "target=${target}\n"
    "config=$<CONFIG>\n"
    "files=${files}\n"
    "manifest=${manifest}\n"
    "binary_dir=${binary_dir}\n")
  if(NOT type STREQUAL "UTILITY")
    string(APPEND request
      "objects=$<TARGET_OBJECTS:${target}>\n"
      "sources=$<TARGET_PROPERTY:${target},SOURCES>\n")
  endif()
  foreach(name IN ITEMS CMAKE_CUDA_COMPILER CMAKE_CUDA_COMPILER_TOOLKIT_VERSION
                        CMAKE_CUDA_COMPILER_VERSION CMAKE_CUDA_COMPILER_ID)
    get_directory_property(value DIRECTORY "${binary_dir}" DEFINITION ${name})
    string(APPEND request "${name}=${value}\n")
  endforeach()
  set(job "${state}/${target}.$<CONFIG>")
  file(GENERATE OUTPUT "${job}.request" CONTENT "${request}${budgets}" TARGET ${target})
  set_property(DIRECTORY APPEND PROPERTY ADDITIONAL_CLEAN_FILES "${manifest}" "${job}.done")

  # A changed command makes the build tool link again, which is how `--target foo` notices an edited
  # budget. LINK_DEPENDS would not do: Ninja ignores it on static libraries.
  if(NOT digest STREQUAL "none")
    string(SHA1 token "${digest}${budgets}")
    string(SUBSTRING "${token}" 0 12 token)
    string(REGEX MATCHALL "\\$<[^\n]*>" expressions "${budgets}")
    foreach(expression IN LISTS expressions)
      string(APPEND token "$<MAKE_C_IDENTIFIER:${expression}>")
    endforeach()
    set_property(TARGET ${target} PROPERTY _CUDABLOAT_TOKEN "${token}")
  endif()
endfunction()

# Set <out> to the arguments of one step that checks all the given targets.
function(_cudabloat_step_arguments out)
  set(token "")
  foreach(target IN LISTS ARGN)
    string(APPEND token
           "$<TARGET_GENEX_EVAL:${target},$<TARGET_PROPERTY:${target},_CUDABLOAT_TOKEN>>")
  endforeach()
  list(TRANSFORM ARGN APPEND ".$<CONFIG>" OUTPUT_VARIABLE jobs)
  set(${out} "--token=${token}" ${jobs} PARENT_SCOPE)
endfunction()

function(_cudabloat_add_dump target)
  # The name is a common one, and the project's own target goes first.
  if(TARGET ${target}_dump)
    return()
  endif()
  get_property(folder TARGET ${target} PROPERTY BINARY_DIR)
  get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(multi_config)
    string(APPEND folder "/$<CONFIG>")
  endif()
  get_property(options TARGET ${target} PROPERTY CUDABLOAT_DUMP_OPTIONS)
  get_property(checker TARGET ${target} PROPERTY _CUDABLOAT_CHECKED_BY)
  _cudabloat_outputs(files manifest ${target})
  _cudabloat_add_verb(${target}_dump "Dumping the SASS and PTX of ${target}"
                      dump "${manifest}" -o "${folder}/${target}.dump" ${options})
  add_dependencies(${target}_dump ${checker})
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
# certain only when all are built. The arguments are the watched targets of `all`.
function(_cudabloat_audit)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  set(inputs "${state}/agenda.json")
  set(checkers "")
  foreach(target IN LISTS ARGN)
    get_property(checker TARGET ${target} PROPERTY _CUDABLOAT_CHECKED_BY)
    get_property(is_always_run TARGET ${target} PROPERTY _CUDABLOAT_ALWAYS_RUN)
    if(NOT checker)
      _cudabloat_outputs(files manifest ${target})
      list(APPEND inputs "${files}")
      set(checker ${target})
    elseif(NOT is_always_run)
      list(APPEND inputs "${state}/${target}.$<CONFIG>.stamp")
    endif()
    list(APPEND checkers ${checker})
  endforeach()
  _cudabloat_command(command audit "--config=$<CONFIG>")
  _cudabloat_add_stamp(cudabloat_patterns ON "cudabloat_patterns.$<CONFIG>"
    COMMAND ${command}
    DEPENDS ${inputs}
    COMMENT "Checking that each CUDA budget has judged something")
  if(checkers)
    add_dependencies(cudabloat_patterns ${checkers})
  endif()
endfunction()

# Set <out_files> to what is measured for <target>, and <out_manifest> to where the result goes.
function(_cudabloat_outputs out_files out_manifest target)
  get_property(type TARGET ${target} PROPERTY TYPE)
  get_property(folder TARGET ${target} PROPERTY _CUDABLOAT_MANIFEST_DIR)
  if(type STREQUAL "UTILITY")
    get_property(files TARGET ${target} PROPERTY _CUDABLOAT_FILE)
  elseif(type STREQUAL "OBJECT_LIBRARY")
    set(files "$<TARGET_OBJECTS:${target}>")
    if(NOT folder)
      get_property(folder TARGET ${target} PROPERTY BINARY_DIR)
    endif()
  else()
    set(files "$<TARGET_FILE:${target}>")
  endif()

  # Away from its artifact, a manifest takes the target's name, which has no namesake.
  get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(NOT folder)
    set(stem "${files}")
  elseif(multi_config)
    set(stem "${folder}/$<CONFIG>/${target}")
  else()
    set(stem "${folder}/${target}")
  endif()
  set(${out_files} "${files}" PARENT_SCOPE)
  set(${out_manifest} "${stem}.cudabloat.json" PARENT_SCOPE)
endfunction()

function(_cudabloat_move_manifest target folder)
  set_property(TARGET ${target} PROPERTY _CUDABLOAT_MANIFEST_DIR "${folder}")
endfunction()

# Add the target <name>, which runs a custom command until it has succeeded on its inputs.
function(_cudabloat_add_stamp name in_all job)
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  set(stamp "${state}/${job}.stamp")
  # A step that stays empty writes no depfile, and CMake would warn of that.
  add_custom_command(
    OUTPUT "${stamp}"
    ${ARGN}
    COMMAND "${CMAKE_COMMAND}" -E touch "${state}/${job}.d" "${stamp}"
    DEPFILE "${state}/${job}.d"
    WORKING_DIRECTORY "${state}"
    COMMAND_EXPAND_LISTS VERBATIM)
  set(all "")
  if(in_all)
    set(all ALL)
  endif()
  add_custom_target(${name} ${all} DEPENDS "${stamp}")
  set_property(TARGET ${name} PROPERTY FOLDER CudaBloat)
endfunction()
