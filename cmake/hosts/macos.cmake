set(host macos)
include(${CMAKE_CURRENT_LIST_DIR}/root.cmake)
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_C_COMPILER ${hosts}/zig/cc)
set(CMAKE_CXX_COMPILER ${hosts}/zig/c++)
set(CMAKE_AR ${hosts}/zig/ar)
set(CMAKE_RANLIB ${hosts}/zig/ranlib)
# Apple's tool for editing paths is not here, and nothing is installed.
set(CMAKE_INSTALL_NAME_TOOL false)
# CMake clears this unless it runs on a Mac, so it has to read this file again afterwards.
set(CMAKE_SHARED_LIBRARY_RUNTIME_C_FLAG -Wl,-rpath,)
set(CMAKE_USER_MAKE_RULES_OVERRIDE ${CMAKE_CURRENT_LIST_FILE})
