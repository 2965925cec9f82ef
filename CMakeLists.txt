cmake_minimum_required(VERSION 3.25)
project(ptec VERSION 0.1.0 LANGUAGES CXX)

option(PTEC_TESTS "Define the unit tests" ON)
option(PTEC_PYTHON "Define the Python module, which needs nanobind" OFF)
option(PTEC_FUZZER "Define the fuzzer, which needs clang" OFF)
option(PTEC_DELEGATE_ONLY "Define only what needs no other library built for the target: the delegate and the kernels" OFF)
set(PTEC_EXECUTORCH "" CACHE PATH "The ExecuTorch that libptec_executorch is for, with its include/ and lib/")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# The same objects go into the command, the shared library and the Python module.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-fvisibility-inlines-hidden)
include(cmake/systems.cmake)
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                  CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()
# Designated initializers leave fields at their defaults on purpose, and sizes are signed throughout.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)
# Folded constants must be the same bytes on every machine.
add_compile_options(-ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Vectorize plain loops at -O2, as clang does. g++ 12 gives false alarms inside std::string and std::optional.
  add_compile_options(-fvect-cost-model=dynamic -Wno-restrict -Wno-maybe-uninitialized)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    # It suspects any function that takes a temporary and returns a reference.
    add_compile_options(-Wno-dangling-reference)
  endif()
else()
  # clang 19 warns about the inside of libstdc++ 12's stable_sort.
  add_compile_options(-Wno-deprecated-declarations)
endif()

find_package(Threads REQUIRED)

# Where CMAKE_UNITY_BUILD is on, each folder is one unit, so a private name need only be unique in its folder.
function(group_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(files ${target} SOURCES)
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

list(TRANSFORM os_folders REPLACE ".+" "src/base/os/\\0/*.cpp" OUTPUT_VARIABLE patterns)
file(GLOB os CONFIGURE_DEPENDS ${patterns})
add_library(ptec_os STATIC ${os})
group_by_folder(ptec_os)
target_include_directories(ptec_os PUBLIC src)
target_link_libraries(ptec_os PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB kernels CONFIGURE_DEPENDS src/kernels/*.cpp)
add_library(ptec_kernels STATIC ${kernels})
target_link_libraries(ptec_kernels PUBLIC ptec_os)
# Each file is for an instruction set of its own.
set_target_properties(ptec_kernels PROPERTIES UNITY_BUILD OFF)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # The first keeps a tile's sums in registers, and the others interleave the polynomials of neighbouring vectors.
  target_compile_options(ptec_kernels PRIVATE -fno-tree-pre -fschedule-insns -fsched-pressure)
else()
  # clang passes AVX-512's vectors on the stack, which AddressSanitizer's frames would leave aligned to only 32 bytes.
  target_compile_options(ptec_kernels PRIVATE "SHELL:-mllvm -asan-realign-stack=64")
endif()

if(PTEC_DELEGATE_ONLY)
  include(cmake/delegate_only.cmake)
  return()
endif()

include(cmake/dependencies.cmake)
include(cmake/schemas.cmake)

# The report's page becomes a string literal, with each @NAME_js@ or @NAME_css@ replaced by that file.
file(GLOB page_files CONFIGURE_DEPENDS src/report/page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
foreach(path ${page_files})
  string(REGEX REPLACE ".*/(.*)\\.(.*)" "\\1_\\2" name ${path})
  file(READ ${path} ${name})
endforeach()
string(CONFIGURE "${report_html}" page @ONLY)
file(CONFIGURE OUTPUT ${generated}/report_page.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)

# The command carries these modules as they are, in <python/NAME.inc>, so that any Python with the libraries will do.
foreach(name IN ITEMS _bootstrap _channel _errors _examples _exporter _hub _pooling _pretrained _recipes _sentences
                      _serve _sizes _stock_runtime _text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS python/ptec/${name}.py)
  file(READ python/ptec/${name}.py module)
  file(CONFIGURE OUTPUT ${generated}/python/${name}.inc CONTENT "R\"python(@module@)python\"\n" @ONLY)
endforeach()

# Object files rather than an archive: ops and importers register themselves, and nothing else refers to them.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(base/os/[a-z]+|cli(/commands)?|delegate/executorch|kernels|launcher|python)/[^/]*$")
add_library(ptec_core OBJECT ${sources})
group_by_folder(ptec_core)
target_include_directories(ptec_core PUBLIC src)
target_include_directories(ptec_core SYSTEM PUBLIC ${generated} ${FLATBUFFERS_INCLUDE})
target_include_directories(ptec_core SYSTEM PRIVATE ${EXIF_INCLUDE} ${KISSFFT_INCLUDE} ${XXHASH_INCLUDE})
add_dependencies(ptec_core schemas)
target_link_libraries(ptec_core PUBLIC ptec_kernels ptec_os fmt::fmt PRIVATE simdjson::simdjson
                      nlohmann_json::nlohmann_json JPEG::JPEG PNG::PNG ${DEFLATE} ${EXIF} ${SNDFILE} ${SOXR})

target_precompile_headers(ptec_core PRIVATE <fmt/core.h> <algorithm> <charconv> <chrono> <cmath> <deque> <filesystem>
                          <functional> <list> <map> <memory> <memory_resource> <mutex> <numbers> <numeric> <optional>
                          <set> <span> <string> <unordered_map> <variant> <vector>)

file(GLOB_RECURSE shell CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(ptec ${shell})
group_by_folder(ptec)
target_compile_definitions(ptec PRIVATE PTEC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ptec PRIVATE ptec_core CLI11::CLI11 nlohmann_json::nlohmann_json)

if(PTEC_PYTHON)
  include(cmake/python.cmake)
endif()
# A wheel's. Elsewhere it is only for the tests and the linters.
add_executable(launcher EXCLUDE_FROM_ALL src/launcher/main.cpp src/base/installation.cpp src/base/paths.cpp)
set_target_properties(launcher PROPERTIES OUTPUT_NAME ptec RUNTIME_OUTPUT_DIRECTORY scripts UNITY_BUILD OFF)
target_compile_definitions(launcher PRIVATE PTEC_VERSION="${PROJECT_VERSION}")
target_link_libraries(launcher PRIVATE ptec_os)

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/library.cmake)
endif()

if(PTEC_EXECUTORCH)
  include(cmake/delegate.cmake)
endif()

add_library(count_instructions MODULE EXCLUDE_FROM_ALL bench/count_instructions.cpp)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(kernel_benchmarks EXCLUDE_FROM_ALL bench/kernels.cpp)
  target_link_libraries(kernel_benchmarks PRIVATE ptec_kernels benchmark::benchmark)
endif()

if(PTEC_TESTS)
  file(GLOB_RECURSE tests CONFIGURE_DEPENDS tests/*.cpp)
  list(FILTER tests EXCLUDE REGEX "/(fuzz/driver|stock/[a-z_]+).cpp$")
  foreach(folder IN ITEMS linux posix)
    if(NOT folder IN_LIST os_folders)
      list(FILTER tests EXCLUDE REGEX "/tests/base/${folder}/")
    endif()
  endforeach()
  add_executable(unit_tests EXCLUDE_FROM_ALL ${tests})
  set_target_properties(unit_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
  # The macros of windows.h would rename what follows it.
  set_source_files_properties(tests/kernels/guard_pages.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_include_directories(unit_tests PRIVATE tests)
  target_compile_definitions(unit_tests PRIVATE PTEC_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  # Tests take longer to compile than to run.
  target_compile_options(unit_tests PRIVATE -O0)
  target_precompile_headers(unit_tests PRIVATE <fmt/core.h> <gmock/gmock.h> <deque> <span>)
  target_link_libraries(unit_tests PRIVATE ptec_core simdjson::simdjson nlohmann_json::nlohmann_json GTest::gmock)
endif()

# What is built against a release of ExecuTorch elsewhere. This is only for the linters.
if(PTEC_TESTS AND EXISTS "${Python_SITELIB}/executorch/include")
  add_library(stock_runner OBJECT EXCLUDE_FROM_ALL tests/stock/app.cpp tests/stock/runner.cpp
              src/delegate/executorch/backend.cpp)
  set_target_properties(stock_runner PROPERTIES UNITY_BUILD OFF)
  target_include_directories(stock_runner PRIVATE src)
  target_compile_definitions(stock_runner PRIVATE C10_USING_CUSTOM_GENERATED_MACROS)
  target_include_directories(stock_runner SYSTEM PRIVATE ${Python_SITELIB}/executorch/include
                             ${Python_SITELIB}/executorch/include/executorch/runtime/core/portable_type/c10)
endif()

if(PTEC_FUZZER)
  add_executable(fuzzer EXCLUDE_FROM_ALL tests/fuzz/driver.cpp tests/fuzz/files.cpp tests/fuzz/graphs.cpp
                 tests/fuzz/partitions.cpp)
  set_target_properties(fuzzer PROPERTIES UNITY_BUILD OFF)
  target_include_directories(fuzzer PRIVATE tests)
  target_link_libraries(fuzzer PRIVATE ptec_core simdjson::simdjson -fsanitize=fuzzer)
  # Comparisons in the mutators say nothing about an input.
  set_source_files_properties(tests/fuzz/driver.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()
