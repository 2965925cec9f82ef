# What scikit-build-core installs. As it is, that links to the libraries where they were found. auditwheel, delocate or
# delvewheel then copy those into ptec.libs, and Windows finds a command's only in its own folder.
set_target_properties(ptec ptec_python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(VCPKG_INSTALLED_DIR)
  # That leaves out folders inside the project.
  set(vcpkg ${VCPKG_INSTALLED_DIR}/${VCPKG_TARGET_TRIPLET})
  set_target_properties(ptec ptec_python PROPERTIES INSTALL_RPATH ${vcpkg}/lib)
endif()
set_target_properties(launcher PROPERTIES EXCLUDE_FROM_ALL OFF)
install(TARGETS ptec_python DESTINATION ptec)
install(TARGETS ptec DESTINATION ptec.libs)
install(TARGETS launcher DESTINATION ${SKBUILD_SCRIPTS_DIR})

# A folder with the licence of each library that the wheel will carry, as NAME/copyright.
if(VCPKG_INSTALLED_DIR)
  set(PTEC_LICENCES ${vcpkg}/share)
endif()
if(PTEC_LICENCES)
  install(DIRECTORY ${PTEC_LICENCES}/ DESTINATION ptec/licences FILES_MATCHING PATTERN copyright)
endif()
