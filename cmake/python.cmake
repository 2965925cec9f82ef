# The Python package: importable from python/ in the build folder, and installed into a wheel by scikit-build-core.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python module needs nanobind:\n  ${Python_EXECUTABLE} -m pip install nanobind\n")
endif()

file(GLOB binding CONFIGURE_DEPENDS src/python/*.cpp)
nanobind_add_module(ptec_python NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN ptec ${binding})
set_target_properties(nanobind-static PROPERTIES COMPILE_WARNING_AS_ERROR OFF EXPORT_COMPILE_COMMANDS OFF
                                                 UNITY_BUILD OFF)
target_compile_definitions(ptec_python PRIVATE PTEC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ptec_python PRIVATE ptec_core)
set(exports ${CMAKE_CURRENT_LIST_DIR}/python.map)
target_link_options(ptec_python PRIVATE LINKER:--version-script=${exports})
set(package ${PROJECT_BINARY_DIR}/python/ptec)
set_target_properties(ptec_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                                             LINK_DEPENDS ${exports})

if(NOT SKBUILD)
  file(MAKE_DIRECTORY ${package})
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/ptec python/ptec/*.py python/ptec/*.pyi
       python/ptec/py.typed)
  foreach(file IN LISTS files)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/ptec/${file} ${package}/${file} SYMBOLIC)
  endforeach()
  return()
endif()

# The wheel carries every library but the C and C++ runtimes. Distributions have no static fmt or simdjson, and
# auditwheel would put a Python script in the command's place. So the command looks for them wherever pip may put
# the package, seen from where it puts scripts.
set(python python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
set(places lib/${python}/site-packages lib64/${python}/site-packages lib/${python}/dist-packages .)
list(TRANSFORM places REPLACE "(.+)" "$ORIGIN/../\\1/ptec/libs")
set_target_properties(ptec PROPERTIES INSTALL_RPATH "${places}")
set_target_properties(ptec_python PROPERTIES INSTALL_RPATH $ORIGIN/libs)
install(TARGETS ptec DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(TARGETS ptec_python DESTINATION ptec)
install(CODE "set(module \"$<TARGET_FILE:ptec_python>\")")
install(CODE "set(opened \"${SNDFILE}.1;${SOXR}.0\")")
install(CODE "set(patchelf \"${PATCHELF}\")")
install(SCRIPT cmake/bundle.cmake)
foreach(library IN ITEMS libfmt libsimdjson libdeflate libxxhash libflatbuffers libcli11 nlohmann-json3)
  install(FILES /usr/share/doc/${library}-dev/copyright DESTINATION ptec/libs RENAME ${library}.copyright OPTIONAL)
endforeach()
foreach(package IN ITEMS libjpeg62-turbo libpng16-16 zlib1g libexif12 libkissfft-dev libsndfile1 libflac12 libogg0
                         libvorbis0a libopus0 libmpg123-0 libmp3lame0 libsoxr0 libgomp1)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ptec/libs RENAME ${package}.copyright OPTIONAL)
endforeach()
