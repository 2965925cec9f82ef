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
void flatten(const Value& value, Json spec, std::vector<const Value*>& leaves) {
  const std::optional<Json> type = optional_field(spec, "type");
  if (!type) return leaves.push_back(&value);
  const JsonArray specs = spec["children_spec"];
  if (specs.size() == 0) return;
  const bool is_namedtuple = text_of(*type) == "collections.namedtuple" && value.kind == Value::Kind::call;
  const std::vector<const Value*> children = is_namedtuple          ? value.arguments->items
                                             : !value.items.empty() ? value.items
                                                                    : children_by_key(value, spec["context"]);
  check(children.size() == specs.size());
  auto child = children.begin();
  for (const Json child_spec : specs) flatten(**child++, child_spec, leaves);
}

StoredTensor integer_tensor(int64_t number) {
  return {.dtype = DType::i64, .storage = storage_of(Bytes::copy_of(std::as_bytes(std::span(&number, 1))))};
}

}  // namespace

std::vector<StoredTensor> flatten_examples(TorchSave& saved, const Program& program) {
  std::vector<const Value*> leaves;
  try {
    simdjson::dom::parser parser;
    flatten(saved.root(), parse_json(parser, program.in_spec).at(1), leaves);
  } catch (const simdjson::simdjson_error&) {
    check(false);
  }
  std::vector<bool> varies;  // For each leaf.
  for (const InputSpec& input : program.inputs)
    if (input.kind == InputSpec::Kind::user || input.kind == InputSpec::Kind::constant)
      varies.push_back(input.kind == InputSpec::Kind::user);
  std::vector<StoredTensor> tensors;
  for (size_t k = 0; k < leaves.size(); ++k) {
    if (TorchSave::is_tensor(*leaves[k])) {
      std::optional<StoredTensor> tensor = saved.tensor(*leaves[k]);
      check(tensor.has_value());
      tensors.push_back(std::move(*tensor));
    } else if (leaves[k]->kind == Value::Kind::integer && varies.size() == leaves.size() && varies[k]) {
      tensors.push_back(integer_tensor(leaves[k]->integer));
    }
  }
  return tensors;
}

}  // namespace ptec::pt2
