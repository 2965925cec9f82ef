# Finds the libraries, and names the packages of all that are missing at once.
function(need found what debian fedora homebrew)
  if(NOT found)
    foreach(list IN ITEMS what debian fedora homebrew)
      set(missing_${list} "${missing_${list}} ${${list}}" PARENT_SCOPE)
    endforeach()
  endif()
endfunction()

find_package(fmt QUIET)
need("${fmt_FOUND}" fmt libfmt-dev fmt-devel fmt)
find_package(simdjson QUIET)
need("${simdjson_FOUND}" simdjson libsimdjson-dev simdjson-devel simdjson)
find_library(DEFLATE deflate)
need("${DEFLATE}" libdeflate libdeflate-dev libdeflate-devel libdeflate)
find_library(XXHASH xxhash)
need("${XXHASH}" xxHash libxxhash-dev xxhash-devel xxhash)
find_path(FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h)
need("${FLATBUFFERS_INCLUDE}" FlatBuffers libflatbuffers-dev flatbuffers-devel flatbuffers)
# Generated code needs headers of its own version, and ExecuTorch's wheel puts another flatc on the PATH.
find_program(FLATBUFFERS_FLATC flatc HINTS ${FLATBUFFERS_INCLUDE}/../bin)
need("${FLATBUFFERS_FLATC}" flatc flatbuffers-compiler flatbuffers-compiler flatbuffers)
find_package(CLI11 QUIET)
need("${CLI11_FOUND}" CLI11 libcli11-dev cli11-devel cli11)
if(PTEC_TESTS)
  find_package(GTest QUIET)
  need("${GTest_FOUND}" GoogleTest "libgtest-dev libgmock-dev" "gtest-devel gmock-devel" googletest)
endif()
if(PTEC_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  need("${Python_FOUND}" Python.h python3-dev python3-devel python)
endif()

if(missing_what)
  message(FATAL_ERROR "ptec cannot be built without:${missing_what}\n"
                      "  Debian, Ubuntu:  sudo apt-get install${missing_debian}\n"
                      "  Fedora:          sudo dnf install${missing_fedora}\n"
                      "  Homebrew:        brew install${missing_homebrew}\n")
endif()
