# offlink shims ~/offlink --linker
# cmake -S . -B build -G Ninja -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ \
#       -DCMAKE_PROJECT_INCLUDE=~/offlink/offlink.cmake
#
# Set CMAKE_HIP_COMPILER or CMAKE_CUDA_COMPILER for those examples too. Nothing in this file knows of offlink.
cmake_minimum_required(VERSION 3.21)
project(example C)

set(OFFLOAD_FLAGS -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu CACHE STRING "For OpenMP offload")
add_library(square STATIC ../openmp/square.c)
target_compile_options(square PUBLIC ${OFFLOAD_FLAGS})
target_link_options(square PUBLIC ${OFFLOAD_FLAGS})
add_executable(openmp ../openmp/main.c)
target_link_libraries(openmp square)

if(CMAKE_HIP_COMPILER)
  set(CMAKE_HIP_ARCHITECTURES gfx90a)
  enable_language(HIP)
  set_source_files_properties(../gpu/scale.cpp ../gpu/main.cpp PROPERTIES LANGUAGE HIP)
  add_library(hip_scale STATIC ../gpu/scale.cpp)
  target_compile_options(hip_scale PUBLIC -fgpu-rdc)
  target_link_options(hip_scale PUBLIC -fgpu-rdc)
  add_executable(hip ../gpu/main.cpp)
  target_link_libraries(hip hip_scale)
endif()

if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 80 90)
  set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
  enable_language(CUDA)
  add_library(cuda_scale STATIC scale.cu)
  add_executable(cuda main.cu)
  target_link_libraries(cuda cuda_scale)
endif()
