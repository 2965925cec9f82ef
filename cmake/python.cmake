# The Python package: importable from python/ in the build folder. wheel.cmake installs it.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET NO_CMAKE_FIND_ROOT_PATH)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python module needs nanobind:\n  ${Python_EXECUTABLE} -m pip install nanobind\n")
endif()

file(GLOB binding CONFIGURE_DEPENDS src/python/*.cpp)
# The stable ABI is used from Python 3.12 on, where scikit-build-core asks for it.
nanobind_add_module(ptec_python STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN ptec ${binding})
get_target_property(nanobind ptec_python LINK_LIBRARIES)
list(FILTER nanobind INCLUDE REGEX "^nanobind")
set_target_properties(${nanobind} PROPERTIES COMPILE_WARNING_AS_ERROR OFF EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
target_compile_definitions(ptec_python PRIVATE PTEC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ptec_python PRIVATE ptec_core)
export_only(ptec_python python)
# It starts the command as its QNN worker.
add_dependencies(ptec_python ptec)
set(package ${PROJECT_BINARY_DIR}/python/ptec)
set_target_properties(ptec_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

if(NOT SKBUILD)
  file(MAKE_DIRECTORY ${package})
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/ptec python/ptec/*.py python/ptec/*.pyi
       python/ptec/py.typed)
  foreach(file IN LISTS files)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/ptec/${file} ${package}/${file} SYMBOLIC)
  endforeach()
  # Where a wheel has the command.
  file(MAKE_DIRECTORY ${package}.libs)
  set(command ptec${CMAKE_EXECUTABLE_SUFFIX})
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/${command} ${package}.libs/${command} SYMBOLIC)
endif()
