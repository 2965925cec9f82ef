# libptec_executorch: the engine, as a backend of the ExecuTorch runtime whose include/ and lib/ are in PTEC_EXECUTORCH.
# It needs only the headers of other libraries, and those of the building machine serve any target.
find_path(FMT_INCLUDE fmt/core.h NO_CMAKE_FIND_ROOT_PATH REQUIRED)
if(NOT EXISTS ${PTEC_EXECUTORCH}/include/executorch/runtime/backend/interface.h)
  message(FATAL_ERROR "PTEC_EXECUTORCH is ${PTEC_EXECUTORCH}, which has no headers of ExecuTorch 1.5 or later under "
                      "include/. Name the `executorch` folder of its wheel.")
endif()

file(GLOB engine_sources CONFIGURE_DEPENDS src/delegate/*.cpp src/delegate/executorch/*.cpp src/engine/*.cpp src/ir/*.cpp
     src/ops/*.cpp)
# Payloads are in the engine's forms already, so it has no passes, and nothing that runs a graph of other ops.
list(FILTER engine_sources EXCLUDE REGEX "/(engine/(engine|executor|lower|schedule|transposed_conv)|ir/(guards|parse|pass))\\.cpp$")
foreach(name IN ITEMS bytes dtype error limits pages process text thread_pool threads)
  list(APPEND engine_sources ${PROJECT_SOURCE_DIR}/src/base/${name}.cpp)
endforeach()

add_library(ptec_executorch SHARED ${engine_sources} ${PROJECT_SOURCE_DIR}/src/passes/memory_plan.cpp)
group_by_folder(ptec_executorch)
add_dependencies(ptec_executorch schemas)
set_target_properties(ptec_executorch PROPERTIES CXX_VISIBILITY_PRESET hidden SKIP_BUILD_RPATH ON)
target_compile_definitions(ptec_executorch PRIVATE FMT_HEADER_ONLY C10_USING_CUSTOM_GENERATED_MACROS)
# A cross compiler's own headers have to come before the machine's.
foreach(folder IN ITEMS ${FMT_INCLUDE} ${XXHASH_INCLUDE} ${FLATBUFFERS_INCLUDE})
  target_compile_options(ptec_executorch PRIVATE "SHELL:-idirafter \"${folder}\"")
endforeach()
target_compile_options(ptec_executorch PRIVATE -ffunction-sections -fdata-sections -fno-rtti)
target_include_directories(ptec_executorch SYSTEM PRIVATE ${generated} ${PTEC_EXECUTORCH}/include
                           ${PTEC_EXECUTORCH}/include/executorch/runtime/core/portable_type/c10)
target_link_directories(ptec_executorch PRIVATE ${PTEC_EXECUTORCH}/lib)
target_link_libraries(ptec_executorch PRIVATE ptec_kernels ptec_os executorch executorch_threadpool)
target_link_options(ptec_executorch PRIVATE $<IF:$<PLATFORM_ID:Darwin,iOS>,LINKER:-dead_strip,LINKER:--gc-sections$<COMMA>--no-undefined>)
export_only(ptec_executorch delegate)
