# libptec.so, its headers, and what find_package(ptec) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(ptec_library SHARED)
# Before 1.0, a minor release may change the structs.
set_target_properties(
  ptec_library PROPERTIES OUTPUT_NAME ptec EXPORT_NAME ptec VERSION ${PROJECT_VERSION}
                          SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(ptec_library PUBLIC fmt::fmt PRIVATE ptec_core)
export_only(ptec_library library)
# It starts the command as its QNN worker.
add_dependencies(ptec_library ptec)
target_compile_features(ptec_library INTERFACE cxx_std_20)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/ptec)
install(TARGETS ptec)
install(TARGETS ptec_library EXPORT ptec INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT ptec NAMESPACE ptec:: FILE ptec-targets.cmake DESTINATION ${package})
write_basic_package_version_file(ptec-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/ptec-config.cmake ${PROJECT_BINARY_DIR}/ptec-config-version.cmake DESTINATION ${package})

install(CODE "set(source \"${PROJECT_SOURCE_DIR}\")\nset(staged \"${PROJECT_BINARY_DIR}/include/ptec\")")
install(SCRIPT cmake/headers.cmake)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/ptec TYPE INCLUDE)
