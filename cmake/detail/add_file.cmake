# Defines cudabloat_add_file(), which measures a file that no target links.

#[=======================================================================[.rst:
.. command:: cudabloat_add_file

  Measure a file that no target links, such as a fatbin or PTX from a custom
  command.

  .. code-block:: text

    cudabloat_add_file(<name> <path>)

  ``<name>`` is then a target, which budgets cover like any other.  If it is a
  custom target of this directory already, the file is measured after that
  target's commands.  Otherwise a new target in ``all`` depends on the file.  A
  relative ``<path>`` starts at the current binary directory, as an ``OUTPUT``
  does.  It may hold generator expressions.

  .. code-block:: cmake

    add_custom_command(OUTPUT module.fatbin DEPENDS module.cu
      COMMAND "${CMAKE_CUDA_COMPILER}" -fatbin "${PROJECT_SOURCE_DIR}/module.cu"
              -o module.fatbin)
    cudabloat_add_file(module module.fatbin)
    cudabloat_budget(module MAX spills=0)

  The manifest lies beside the file.  If another build tree, configuration or
  name could have the same file, the manifest is ``<name>.cudabloat.json`` in
  the current binary directory instead.
#]=======================================================================]
function(cudabloat_add_file name path)
  _cudabloat_is_checked(is_checked)
  if(DEFINED ARGV2 OR path STREQUAL "" OR path MATCHES ";")
    if(is_checked)
      _cudabloat_fail("cudabloat_add_file: it takes a name and one path.")
    endif()
    return()
  endif()
  # These generator expressions give an absolute path. Any other gives only a part of a path.
  if(NOT path MATCHES "^\\$<(TARGET_[A-Z_]*(FILE|DIR|OBJECTS)|PATH|SHELL_PATH):|^\\$<[^/]*[:,]/")
    cmake_path(ABSOLUTE_PATH path BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" NORMALIZE)
  endif()

  _cudabloat_obstacle_to_custom_target(obstacle "${CMAKE_CURRENT_BINARY_DIR}")
  if(obstacle)
    if(is_checked)
      _cudabloat_note_obstacle("${obstacle}")
    endif()
    return()
  endif()

  # The build must make the file even if no project is checked.
  get_property(state GLOBAL PROPERTY _CUDABLOAT_STATE)
  if(NOT state)
    if(NOT TARGET ${name})
      add_custom_target(${name} ALL DEPENDS "${path}")
    endif()
    return()
  endif()

  if(TARGET ${name})
    get_property(type TARGET ${name} PROPERTY TYPE)
    get_property(directory TARGET ${name} PROPERTY BINARY_DIR)
    get_property(has_file TARGET ${name} PROPERTY _CUDABLOAT_FILE SET)
    if(NOT type STREQUAL "UTILITY" OR NOT directory STREQUAL CMAKE_CURRENT_BINARY_DIR OR has_file)
      if(is_checked)
        string(CONCAT text
          "cudabloat_add_file: the name \"${name}\" is taken. Give a new one, or that of a custom "
          "target of this directory that has no file yet")
        _cudabloat_cannot_apply("${text}")
      endif()
      return()
    endif()
    # Its commands may write the file without declaring it, so no rule can depend on the file.
    set_property(TARGET ${name} PROPERTY _CUDABLOAT_ALWAYS_RUN ON)
    # With a POST_BUILD, `<name>:Release` would build whichever configuration is the native one.
    _cudabloat_is_cross_config(is_cross_config)
    if(NOT is_cross_config)
      _cudabloat_add_post_build_step(${name})
    endif()
  else()
    _cudabloat_command_from_property(command ${name})
    _cudabloat_touch_command(touch "${name}.$<CONFIG>")
    _cudabloat_add_stamp_target(${name} ON "${name}.$<CONFIG>"
      COMMAND "${command}"
      COMMAND ${touch}
      DEPENDS "${path}"
      COMMENT "Checking the CUDA budgets of ${name}")
  endif()
  set_property(TARGET ${name} PROPERTY _CUDABLOAT_FILE "${path}")

  # Other trees, configurations or names may measure the same file, and each needs its own manifest.
  get_property(is_taken GLOBAL PROPERTY "_CUDABLOAT_FILE_${path}")
  get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  cmake_path(IS_PREFIX CMAKE_BINARY_DIR "${path}" is_built)
  if(is_taken OR NOT is_built OR (multi_config AND NOT path MATCHES "\\$<CONFIG>"))
    set_property(TARGET ${name} PROPERTY _CUDABLOAT_MANIFEST_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  set_property(GLOBAL PROPERTY "_CUDABLOAT_FILE_${path}" ON)
endfunction()
