cmake_minimum_required(VERSION 3.20)
project(likely LANGUAGES CXX)

if(MSVC)
  message(FATAL_ERROR "likely needs GCC or Clang. Pass -GNinja -DCMAKE_CXX_COMPILER=clang++.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(all_levels baseline avx2 avx512)
else()
  set(all_levels baseline)
endif()
set(LIKELY_LEVELS "${all_levels}" CACHE STRING "Instruction sets to build an extension for")
option(LIKELY_WERROR "Treat compiler warnings as errors" OFF)
string(COMPARE NOTEQUAL "${SKBUILD}" "" under_pip)
option(LIKELY_BATCH "Share work between files: quicker from scratch, slower after an edit" ${under_pip})
set(LIKELY_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Eigen3 3.4 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${LIKELY_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports its own AVX-512 headers under the first two, and notes wide vectors under the last.
  add_compile_options(-Wno-maybe-uninitialized -Wno-uninitialized -Wno-psabi)
endif()
if(WIN32)
  add_compile_definitions(NOMINMAX)
endif()

Python_add_library(_cpu MODULE WITH_SOABI cpp/bindings/cpu.cpp)
target_compile_definitions(_cpu PRIVATE LIKELY_VERSION="${SKBUILD_PROJECT_VERSION}")
install(TARGETS _cpu DESTINATION likely)

if(LIKELY_SANITIZE)
  add_compile_options(-fsanitize=${LIKELY_SANITIZE} -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=${LIKELY_SANITIZE})
endif()
if(LIKELY_BATCH AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC otherwise spends much of its time collecting garbage among the headers.
  add_compile_options(--param=ggc-min-heapsize=1000000)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER sources EXCLUDE REGEX "/cpp/bindings/[^/]*$")
file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
list(FILTER bindings EXCLUDE REGEX "/cpu\\.cpp$")
# Error-free transformations need every product rounded as it is written.
set(exact_sources cpp/linalg/compensated.cpp)
# Listing them makes a rename an error, where the option would otherwise be lost in silence.
list(TRANSFORM exact_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(APPEND sources ${exact_sources})
set_source_files_properties(${exact_sources} PROPERTIES
  COMPILE_OPTIONS -ffp-contract=off SKIP_PRECOMPILE_HEADERS ON)
set(common_headers <Eigen/Core> <algorithm> <array> <atomic> <bit> <functional> <memory> <mutex>
  <numbers> <numeric> <optional> <span> <stdexcept> <thread> <variant> <vector>)

# One module a level: within one binary the linker would merge inline functions across levels.
set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4)
foreach(level IN LISTS LIKELY_LEVELS)
  set(module _core_${level})
  add_library(_bindings_${level} OBJECT ${bindings})
  pybind11_add_module(${module} NO_EXTRAS ${sources})
  foreach(target _bindings_${level} ${module})
    target_include_directories(${target} PRIVATE cpp)
    target_link_libraries(${target} PRIVATE Eigen3::Eigen Threads::Threads)
    target_compile_definitions(${target} PRIVATE LIKELY_MODULE=${module} EIGEN_DONT_PARALLELIZE)
    target_compile_options(${target} PRIVATE ${flags_${level}} -fno-math-errno -ffp-contract=fast)
  endforeach()
  target_link_libraries(_bindings_${level} PRIVATE pybind11::module)
  target_compile_options(_bindings_${level} PRIVATE -O1)
  set_target_properties(_bindings_${level} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(${module} PRIVATE _bindings_${level})
  if(LIKELY_BATCH)
    # As one file, the bindings compile pybind11 once.
    set_target_properties(_bindings_${level} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_precompile_headers(${module} PRIVATE ${common_headers})
  endif()
  install(TARGETS ${module} DESTINATION likely)
endforeach()
