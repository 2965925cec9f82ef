# What differs from one system to another. `os_folders` are those of src/base/os that serve this one.
if(MSVC)
  message(FATAL_ERROR "ptec's kernels need g++ or clang. On Windows, build it with MSYS2's g++, or install its wheel.")
elseif(WIN32)
  set(os_folders windows)
  add_compile_definitions(_WIN32_WINNT=0x0A00 NOMINMAX _USE_MATH_DEFINES)
  # g++ spills AVX's vectors to a stack that Windows aligns to only 16 bytes.
  add_compile_options(-Wa,-mbig-obj $<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
  # MinGW's runtime is not part of Windows. Threads get the stack that they have elsewhere.
  add_link_options(-static LINKER:--stack,8388608)
elseif(APPLE)
  set(os_folders posix macos)
else()
  set(os_folders posix linux)
  add_compile_options(-fno-semantic-interposition)
endif()

# Hides every symbol but those in cmake/exports/NAME.
function(export_only target name)
  if(APPLE)
    set(list ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports/${name}.symbols)
    target_link_options(${target} PRIVATE LINKER:-exported_symbols_list,${list})
  else()
    set(list ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports/${name}.map)
    target_link_options(${target} PRIVATE LINKER:--version-script=${list}
                        $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic-functions>)
  endif()
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${list})
endfunction()
