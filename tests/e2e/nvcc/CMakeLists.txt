cmake_minimum_required(VERSION 3.25)
project(lto CXX)

set(CMAKE_CUDA_ARCHITECTURES 80)
set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
enable_language(CUDA)

add_library(code OBJECT lto_main.cu twice.cu)
set_target_properties(code PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
add_library(passes_on INTERFACE)
target_link_options(passes_on INTERFACE $<$<CONFIG:Release>:$<DEVICE_LINK:-dlto>>)

foreach(name plain ipo ipo_in_release ipo_but_in_release by_library for_debug)
  add_executable(${name})
  target_link_libraries(${name} code)
endforeach()
set_target_properties(ipo ipo_but_in_release PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
set_target_properties(ipo_in_release PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
set_target_properties(ipo_but_in_release PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE OFF)
target_link_libraries(by_library passes_on)
target_link_options(for_debug PRIVATE $<$<CONFIG:Debug>:$<DEVICE_LINK:-dlto>>)

add_executable(host_only host_only.cpp)
