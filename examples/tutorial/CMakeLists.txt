cmake_minimum_required(VERSION 3.21...4.5)
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "")
project(imaging LANGUAGES CXX CUDA)

find_package(CudaBloat REQUIRED)

add_library(filters SHARED blur.cu)
