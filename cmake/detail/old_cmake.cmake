# Under a CMake that is too old for the module, the ways to build without it must still work.

function(cudabloat_budget)
endfunction()

function(cudabloat_add_file name path)
  if(NOT TARGET ${name})
    add_custom_target(${name} ALL DEPENDS "${path}")
  endif()
endfunction()

set(_cudabloat_why "CudaBloat needs CMake 3.21 or later, and this is ${CMAKE_VERSION}.")
if(CMAKE_FIND_PACKAGE_NAME STREQUAL "CudaBloat" AND NOT CudaBloat_FIND_REQUIRED)
  set(CudaBloat_FOUND FALSE)
  set(CudaBloat_NOT_FOUND_MESSAGE "${_cudabloat_why}")
elseif(NOT "${CUDABLOAT_MODE}:$ENV{CUDABLOAT_MODE}" MATCHES "^(off|OFF):|^:(off|OFF)$")
  message(FATAL_ERROR "${_cudabloat_why}\n"
    "To build without CudaBloat:\n"
    " -DCUDABLOAT_MODE=off, or for pip, CUDABLOAT_MODE=off in the environment")
endif()
unset(_cudabloat_why)
