cmake_minimum_required(VERSION 3.21...4.5)
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "")
project(solver LANGUAGES CXX CUDA)

find_package(CudaBloat REQUIRED)

set(GEMM_TILE 4 CACHE STRING "Rows and columns of the result that one thread computes")

add_library(kernels SHARED gemm.cu reduce.cu)
target_compile_definitions(kernels PRIVATE GEMM_TILE=${GEMM_TILE})
set_target_properties(kernels PROPERTIES CUDABLOAT_MAX_FILE_SIZE "1.5 MiB")
