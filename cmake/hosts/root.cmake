# What the toolchain files share: libraries come only from the folder that scripts/hosts/install-libraries.sh fills.
if(NOT DEFINED ENV{PTEC_CACHE})
  message(FATAL_ERROR "Build for another host through make, which sets PTEC_CACHE.")
endif()
set(hosts $ENV{PTEC_CACHE}/hosts)
set(CMAKE_FIND_ROOT_PATH ${hosts}/${host})
list(APPEND CMAKE_SYSTEM_PREFIX_PATH /usr)
# It has to match the headers, which are Debian's.
set(FLATBUFFERS_FLATC /usr/bin/flatc CACHE FILEPATH "")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
