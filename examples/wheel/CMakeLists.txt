cmake_minimum_required(VERSION 3.21...4.5)
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "")
project(saxpy LANGUAGES CUDA)

include(CudaBloat)

add_library(saxpy MODULE saxpy.cu)
install(TARGETS saxpy DESTINATION saxpy)
