// The JSON inside a .pt2, for the reader's own files. A missing or mistyped field throws simdjson_error.
#pragma once

#include <simdjson.h>

#include "formats/pt2/pt2.h"

namespace ptec::pt2 {

using Json = simdjson::dom::element;
using JsonArray = simdjson::dom::array;
using JsonObject = simdjson::dom::object;

// Accepts Python's bare Infinity and NaN, as strings. The result lives until `parser` is used again.
// If `text` lies well inside `surroundings`, it need not be copied for the parser to read past its end.
Json parse_json(simdjson::dom::parser& parser, std::string_view text, std::string_view surroundings = {});
// A field that may be absent or null.
std::optional<Json> optional_field(Json object, std::string_view key);
inline std::string_view text_of(Json string) { return string.get_string().value(); }

TensorMeta read_tensor_meta(Json meta);
// The guards that depend on a size that varies. `signature` is that of the root module, and `program` has its inputs.
std::vector<Guard> read_guards(Json root, std::optional<Json> signature, const Program& program);

// The program without its weights and example inputs.
struct Description {
  Program program;
  std::vector<bool> in_state_dict;  // For each input: a weight is there, or else among the constants.
};
Description read_description(Json root);

}  // namespace ptec::pt2
