cmake_minimum_required(VERSION 3.20)
project(likely LANGUAGES CXX)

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

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Eigen3 3.4 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${LIKELY_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports its own AVX-512 headers under the first two, and notes wide vectors under the last.
  add_compile_options(-Wno-maybe-uninitialized -Wno-uninitialized -Wno-psabi)
endif()

Python_add_library(_cpu MODULE WITH_SOABI cpp/bindings/cpu.cpp)
target_compile_definitions(_cpu PRIVATE LIKELY_VERSION="${SKBUILD_PROJECT_VERSION}")
install(TARGETS _cpu DESTINATION likely)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER sources EXCLUDE REGEX "bindings/cpu\\.cpp$")
file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
set_source_files_properties(${bindings} PROPERTIES COMPILE_OPTIONS -O1)
# Error-free transformations need every product rounded as it is written.
file(GLOB_RECURSE exact_sources CONFIGURE_DEPENDS cpp/*compensated*.cpp)
set_source_files_properties(${exact_sources} PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

# One module a level: within one binary the linker would merge inline functions across levels.
set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4)
foreach(level IN LISTS LIKELY_LEVELS)
  set(module _core_${level})
  pybind11_add_module(${module} NO_EXTRAS ${sources})
  target_include_directories(${module} PRIVATE cpp)
  target_link_libraries(${module} PRIVATE Eigen3::Eigen Threads::Threads)
  target_compile_definitions(${module} PRIVATE LIKELY_MODULE=${module} EIGEN_DONT_PARALLELIZE)
  target_compile_options(${module} PRIVATE ${flags_${level}} -fno-math-errno -ffp-contract=fast)
  install(TARGETS ${module} DESTINATION likely)
endforeach()
