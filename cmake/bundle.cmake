# Copies the libraries that `module` needs into the package, under the names that it asks for. A wheel holds no links.
# `opened` lists those that it loads as it runs.
file(GET_RUNTIME_DEPENDENCIES MODULES "${module}" ${opened} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
foreach(library IN LISTS libraries opened)
  get_filename_component(name "${library}" NAME)
  file(REAL_PATH "${library}" real)
  file(INSTALL "${real}" DESTINATION "${CMAKE_INSTALL_PREFIX}/ptec/libs" RENAME ${name})
  # Some need others, which they must then find beside them.
  execute_process(COMMAND "${patchelf}" --set-rpath $ORIGIN "${CMAKE_INSTALL_PREFIX}/ptec/libs/${name}"
                  COMMAND_ERROR_IS_FATAL ANY)
endforeach()
