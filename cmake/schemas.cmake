# src/formats/pte/schemas/NAME.fbs becomes <schemas/NAME_generated.h>.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB schemas CONFIGURE_DEPENDS src/formats/pte/schemas/*.fbs)
list(TRANSFORM schemas REPLACE ".*/(.*)\\.fbs$" "${generated}/schemas/\\1_generated.h" OUTPUT_VARIABLE schema_headers)
add_custom_command(
  OUTPUT ${schema_headers}
  COMMAND ${FLATBUFFERS_FLATC} --cpp --scoped-enums --no-warnings -o ${generated}/schemas ${schemas}
  DEPENDS ${schemas}
  COMMENT "Generating the FlatBuffers headers"
  VERBATIM)
add_custom_target(schemas DEPENDS ${schema_headers})
