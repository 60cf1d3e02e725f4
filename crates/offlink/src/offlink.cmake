# Has offlink do the device link of every target that is defined after this point.
#
#   include(DIR/offlink.cmake)                        after project(), or
#   cmake -DCMAKE_PROJECT_INCLUDE=DIR/offlink.cmake   without changing the project
include_guard(GLOBAL)
# The functions keep these policies, and the project its own.
cmake_policy(PUSH)
cmake_policy(VERSION 3.18...3.25)

# These characters would end a path inside a generator expression.
function(_offlink_escape path result)
  string(REPLACE ">" "$<ANGLE-R>" path "${path}")
  string(REPLACE "," "$<COMMA>" path "${path}")
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

_offlink_escape("${CMAKE_CURRENT_LIST_DIR}" _offlink_folder)
set_property(GLOBAL PROPERTY _offlink_option "$<HOST_LINK:-B${_offlink_folder}>")
add_link_options("$<HOST_LINK:-B${_offlink_folder}>")
# -B alone serves HIP that is linked as CXX. With the new driver, the GPUs are also linked at once.
add_link_options("$<$<LINK_LANG_AND_ID:HIP,Clang>:--offload-new-driver>")
# So would CMake, for CUDA with separable compilation.
set(CMAKE_CUDA_RESOLVE_DEVICE_SYMBOLS OFF)

# The root of the toolkit that the project's CUDA compiler belongs to, or nothing.
function(_offlink_cuda_root result)
  # The language may have been enabled in a subdirectory, whose variables are gone.
  include("${CMAKE_PLATFORM_INFO_DIR}/CMakeCUDACompiler.cmake" OPTIONAL)
  set(${result} "" PARENT_SCOPE)
  # The compiler may be a script, and conda's toolkit root has only a link to it.
  foreach(nvcc "${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/bin/nvcc" "${CMAKE_CUDA_COMPILER}")
    get_filename_component(nvcc "${nvcc}" REALPATH)
    get_filename_component(root "${nvcc}/../.." ABSOLUTE)
    if(EXISTS "${nvcc}" AND EXISTS "${root}/bin/nvlink")
      set(${result} "${root}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# The link options of `target`, with those that its libraries pass on.
function(_offlink_link_options target result)
  get_property(options TARGET ${target} PROPERTY LINK_OPTIONS)
  get_property(pending TARGET ${target} PROPERTY LINK_LIBRARIES)
  set(seen "")
  while(NOT "${pending}" STREQUAL "")
    list(POP_FRONT pending library)
    string(REGEX REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1" library "${library}")
    if(TARGET "${library}" AND NOT library IN_LIST seen)
      list(APPEND seen ${library})
      get_property(more TARGET ${library} PROPERTY INTERFACE_LINK_OPTIONS)
      list(APPEND options ${more})
      get_property(more TARGET ${library} PROPERTY INTERFACE_LINK_LIBRARIES)
      list(APPEND pending ${more})
    endif()
  endwhile()
  set(${result} "${options}" PARENT_SCOPE)
endfunction()

# A generator expression for whether CMake's own device link of `target` would have -dlto.
function(_offlink_lto_condition target directory result)
  set(general "$<TARGET_PROPERTY:INTERPROCEDURAL_OPTIMIZATION>")
  set(specific "$<TARGET_PROPERTY:INTERPROCEDURAL_OPTIMIZATION_$<UPPER_CASE:$<CONFIG>>>")
  set(conditions "$<BOOL:$<IF:$<STREQUAL:${specific},>,${general},${specific}>>")

  set(request "(-dlto|--dlink-time-opt)")
  get_directory_property(flags DIRECTORY "${directory}" DEFINITION CMAKE_CUDA_FLAGS)
  if(flags MATCHES "${request}")
    list(APPEND conditions 1)
  endif()
  foreach(config IN LISTS CMAKE_BUILD_TYPE CMAKE_CONFIGURATION_TYPES)
    string(TOUPPER "${config}" suffix)
    get_directory_property(flags DIRECTORY "${directory}" DEFINITION CMAKE_CUDA_FLAGS_${suffix})
    if(flags MATCHES "${request}")
      list(APPEND conditions "$<CONFIG:${config}>")
    endif()
  endforeach()

  # A configuration may be named around $<DEVICE_LINK:...> or inside it.
  _offlink_link_options(${target} options)
  string(REPLACE ";" " " options "${options}")
  set(if_config "(\\$<\\$<CONFIG:[^<>]*>:)?")
  string(REGEX MATCHALL "${if_config}\\$<DEVICE_LINK:[^<>]*${if_config}[^<>]*${request}" requests "${options}")
  foreach(option IN LISTS requests)
    if(option MATCHES "\\$<CONFIG:[^<>]*>")
      list(APPEND conditions "${CMAKE_MATCH_0}")
    else()
      list(APPEND conditions 1)
    endif()
  endforeach()
  list(JOIN conditions "," conditions)
  set(${result} "$<OR:${conditions}>" PARENT_SCOPE)
endfunction()

# Gives the targets in and below `directory` what CMake would have given nvcc's device link.
function(_offlink_add_cuda_options directory root)
  get_property(own_option GLOBAL PROPERTY _offlink_option)
  get_directory_property(targets DIRECTORY "${directory}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${target} PROPERTY TYPE)
    if(NOT type MATCHES "^(EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)$")
      continue()
    endif()
    get_property(options TARGET ${target} PROPERTY LINK_OPTIONS)
    if(NOT own_option IN_LIST options)
      continue()
    endif()
    if(root)
      target_link_options(${target} BEFORE PRIVATE "$<HOST_LINK:SHELL:-Xlinker \"--cuda-path=${root}\">")
    endif()
    _offlink_lto_condition(${target} "${directory}" wants_lto)
    target_link_options(${target} PRIVATE "$<HOST_LINK:$<${wants_lto}:SHELL:-Xlinker --dlto>>")
  endforeach()
  get_directory_property(subdirectories DIRECTORY "${directory}" SUBDIRECTORIES)
  foreach(subdirectory IN LISTS subdirectories)
    _offlink_add_cuda_options("${subdirectory}" "${root}")
  endforeach()
endfunction()

function(_offlink_finish)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if("CUDA" IN_LIST languages)
    _offlink_cuda_root(root)
    _offlink_escape("${root}" root)
    _offlink_add_cuda_options("${CMAKE_SOURCE_DIR}" "${root}")
  endif()
endfunction()

# The language and the targets' properties are known only at the end.
if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _offlink_finish)
endif()
cmake_policy(POP)
