# Has offlink do the device link of every target that is defined after this point.
#
#   include(DIR/offlink.cmake)                        after project(), or
#   cmake -DCMAKE_PROJECT_INCLUDE=DIR/offlink.cmake   without changing the project
include_guard(GLOBAL)
# The functions keep these policies, and the project its own.
cmake_policy(PUSH)
cmake_policy(VERSION 3.18...3.25)

# These characters would end the path inside a generator expression.
string(REPLACE ">" "$<ANGLE-R>" _offlink_folder "${CMAKE_CURRENT_LIST_DIR}")
string(REPLACE "," "$<COMMA>" _offlink_folder "${_offlink_folder}")
set_property(GLOBAL PROPERTY _offlink_option "$<HOST_LINK:-B${_offlink_folder}>")
add_link_options("$<HOST_LINK:-B${_offlink_folder}>")
# -B alone serves HIP that is linked as CXX. With the new driver, the GPUs are also linked at once.
add_link_options("$<$<LINK_LANG_AND_ID:HIP,Clang>:--offload-new-driver>")

# CMake still decides which targets get nvcc's device link, and with which options, and offlink stands in
# for nvcc there. A static library has no host link; any other target's device link waits for that.
set(CMAKE_CUDA_DEVICE_LINK_LIBRARY "\"${CMAKE_CURRENT_LIST_DIR}/nvcc\" --offlink-nvcc=<CMAKE_CUDA_COMPILER> \
-forward-unknown-to-host-compiler <LANGUAGE_COMPILE_FLAGS> <LINK_FLAGS> -dlink <OBJECTS> -o <TARGET> <LINK_LIBRARIES>")
set(CMAKE_CUDA_DEVICE_LINK_EXECUTABLE "${CMAKE_CUDA_DEVICE_LINK_LIBRARY}")
add_link_options("$<DEVICE_LINK:$<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,STATIC_LIBRARY>>:--offlink-at-host-link>>")

# For clang, CMake runs nvlink itself. This turns that off for the targets in and below `directory`.
function(_offlink_turn_off_device_links directory)
  get_property(own_option GLOBAL PROPERTY _offlink_option)
  get_directory_property(targets DIRECTORY "${directory}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${target} PROPERTY TYPE)
    if(type MATCHES "^(EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)$")
      get_property(options TARGET ${target} PROPERTY LINK_OPTIONS)
      if(own_option IN_LIST options)
        set_property(TARGET ${target} PROPERTY CUDA_RESOLVE_DEVICE_SYMBOLS OFF)
      endif()
    endif()
  endforeach()
  get_directory_property(subdirectories DIRECTORY "${directory}" SUBDIRECTORIES)
  foreach(subdirectory IN LISTS subdirectories)
    _offlink_turn_off_device_links("${subdirectory}")
  endforeach()
endfunction()

function(_offlink_finish)
  # The language may have been enabled in a subdirectory, whose variables are gone.
  include("${CMAKE_PLATFORM_INFO_DIR}/CMakeCUDACompiler.cmake" OPTIONAL)
  if(CMAKE_CUDA_COMPILER_ID STREQUAL "Clang")
    _offlink_turn_off_device_links("${CMAKE_SOURCE_DIR}")
  endif()
endfunction()

# The compiler may be known only at the end. CMake 3.18 has no device link for clang.
if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _offlink_finish)
endif()
cmake_policy(POP)
