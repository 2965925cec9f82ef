# x86-64 Linux with glibc 2.28, whose own C++ library is too old.
set(host manylinux)
include(${CMAKE_CURRENT_LIST_DIR}/root.cmake)
set(CMAKE_C_COMPILER ${hosts}/gcc/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${hosts}/gcc/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc")
set(CMAKE_MODULE_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
set(PTEC_LICENCES ${CMAKE_FIND_ROOT_PATH}/licences)
