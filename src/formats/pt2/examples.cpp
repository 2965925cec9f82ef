#include "formats/pt2/examples.h"

#include "formats/pt2/json.h"

namespace ptec::pt2 {
namespace {

using pickle::Value;

void check(bool fits) { require(fits, "the example inputs do not fit the program"); }

// The children of a dict or dataclass, in the order of the keys in its node's context.
std::vector<const Value*> children_by_key(const Value& value, Json context) {
  simdjson::dom::parser parser;
  Json keys = context.is_string() ? parse_json(parser, text_of(context)) : context;
  if (keys.is_object()) keys = keys["dict_context"];  // Of a defaultdict.
  // A dataclass lists the fields that are set, and then those that are None.
  if (JsonArray(keys).size() > 0 && keys.at(0).is_array()) keys = keys.at(0);
  const Value& fields = value.pairs.empty() && value.state ? *value.state : value;
  std::vector<const Value*> children;
  for (const Json key : JsonArray(keys)) {
    children.push_back(key.is_string() ? fields.find(text_of(key)) : fields.find(int64_t(key)));
    check(children.back() != nullptr);
  }
  return children;
}

// Follows the spec rather than the value, which may contain itself.
void flatten(TorchSave& saved, const Value& value, Json spec, std::vector<StoredTensor>& tensors) {
  const std::optional<Json> type = optional_field(spec, "type");
  if (!type) {
    if (!TorchSave::is_tensor(value)) return;
    std::optional<StoredTensor> tensor = saved.tensor(value);
    check(tensor.has_value());
    return tensors.push_back(std::move(*tensor));
  }
  const JsonArray specs = spec["children_spec"];
  if (specs.size() == 0) return;
  const bool is_namedtuple = text_of(*type) == "collections.namedtuple" && value.kind == Value::Kind::call;
  const std::vector<const Value*> children = is_namedtuple          ? value.arguments->items
                                             : !value.items.empty() ? value.items
                                                                    : children_by_key(value, spec["context"]);
  check(children.size() == specs.size());
  auto child = children.begin();
  for (const Json child_spec : specs) flatten(saved, **child++, child_spec, tensors);
}

}  // namespace

std::vector<StoredTensor> flatten_examples(TorchSave& saved, std::string_view in_spec) {
  std::vector<StoredTensor> tensors;
  try {
    simdjson::dom::parser parser;
    flatten(saved, saved.root(), parse_json(parser, in_spec).at(1), tensors);
  } catch (const simdjson::simdjson_error&) {
    check(false);
  }
  return tensors;
}

}  // namespace ptec::pt2
