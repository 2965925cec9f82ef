#include "formats/torch_save.h"

namespace ptec::inline formats {
namespace {

using pickle::Value;
using Kind = Value::Kind;

// Far more than real tensors have. They end the walk of a value that contains itself.
constexpr int max_wrappers = 8, max_parts = 256;

struct TypeNames {
  std::string_view storage, name;
  DType dtype;
};
constexpr TypeNames type_names[] = {
    {"BoolStorage", "bool", DType::boolean},
    {"ByteStorage", "uint8", DType::u8},
    {"CharStorage", "int8", DType::i8},
    {"ShortStorage", "int16", DType::i16},
    {"IntStorage", "int32", DType::i32},
    {"LongStorage", "int64", DType::i64},
    {"HalfStorage", "float16", DType::f16},
    {"BFloat16Storage", "bfloat16", DType::bf16},
    {"FloatStorage", "float32", DType::f32},
    {"DoubleStorage", "float64", DType::f64},
    {"ComplexFloatStorage", "complex64", DType::c64},
    {"ComplexDoubleStorage", "complex128", DType::c128},
};

void check(bool sound) { require(sound, "its pickle is malformed"); }

const Value& item(const Value& tuple, size_t index) {
  check(index < tuple.items.size());
  return *tuple.items[index];
}

int64_t integer(const Value& value) {
  check(value.kind == Kind::integer);
  return value.integer;
}

Ints integers(const Value& tuple) {
  check(tuple.kind == Kind::tuple);
  limits::rank.check(tuple.items.size());
  Ints numbers;
  for (const Value* number : tuple.items) numbers.push_back(integer(*number));
  return numbers;
}

DType dtype_of(const Value& global) {
  for (const TypeNames& type : type_names)
    if (global.text == type.storage || global.text == type.name) return type.dtype;
  throw Error("its dtype, {}, is not supported", global.text);
}

// The call that makes a tensor, without the layers that make it a parameter or give it a class.
struct Recipe {
  std::string_view function;
  const Value* arguments;
  const Value* attributes;  // May be null.
};

Recipe unwrap(const Value& value) {
  require(TorchSave::is_tensor(value), "it is not a tensor");
  Recipe recipe{value.callee->text, value.arguments, nullptr};
  for (int layer = 0; layer < max_wrappers; ++layer) {
    const Value& arguments = *recipe.arguments;
    if (recipe.function == "_rebuild_from_type_v2" || recipe.function == "_rebuild_from_type") {
      recipe = {item(arguments, 0).text, &item(arguments, 2), &item(arguments, 3)};
    } else if (recipe.function == "_rebuild_parameter" || recipe.function == "_rebuild_parameter_with_state") {
      const Value& inner = item(arguments, 0);
      check(TorchSave::is_tensor(inner));
      recipe = {inner.callee->text, inner.arguments, nullptr};
    } else {
      return recipe;
    }
  }
  throw Error("its pickle is malformed");
}

}  // namespace

void check_byte_order(const zip::Archive& archive, const std::string& folder) {
  const zip::Entry* order = archive.find(folder + "byteorder");
  if (order && archive.read(*order).text() == "big")
    throw Error("the file was saved on a big-endian machine").help("load and save it on a little-endian one");
}

TorchSave::TorchSave(zip::Archive archive)
    : archive_(std::move(archive)),
      folder_(archive_.folder_of("data.pkl").value_or("")),
      pickle_(archive_.read(archive_.at(folder_ + "data.pkl"))) {
  check_byte_order(archive_, folder_);
}

bool TorchSave::is_tensor(const Value& value) {
  return value.kind == Kind::call && value.callee->module.starts_with("torch.") &&
         (value.callee->text.starts_with("_rebuild_") || value.callee->text == "_reconstruct_fake_tensor");
}

std::optional<StoredTensor> TorchSave::tensor(const Value& value) {
  const auto [function, arguments, attributes] = unwrap(value);
  if (function == "_rebuild_wrapper_subclass") return std::nullopt;
  if (function == "_rebuild_tensor" || function == "_rebuild_tensor_v2") return rebuild(*arguments, false);
  if (function == "_rebuild_tensor_v3") return rebuild(*arguments, true);
  if (function == "_reconstruct_fake_tensor" || function == "_rebuild_meta_tensor_no_storage")
    throw Error("{}", saved_without_data);
  require(function != "_rebuild_sparse_tensor", "it is sparse");
  require(function != "_rebuild_qtensor", "it is a tensor of PyTorch's eager-mode quantization");
  throw Error("it is an unsupported kind of tensor, made by {}", function);
}

// The arguments are: storage, offset, sizes, strides, requires_grad, hooks, [dtype,] [flags].
StoredTensor TorchSave::rebuild(const Value& arguments, bool has_dtype) {
  check(item(arguments, 0).kind == Kind::persistent_id);
  const Value& id = *item(arguments, 0).arguments;  // "storage", type, key, device, count.
  StoredTensor tensor{.dtype = dtype_of(has_dtype ? item(arguments, 6) : item(id, 1)),
                      .sizes = integers(item(arguments, 2)),
                      .strides = integers(item(arguments, 3)),
                      .offset = integer(item(arguments, 1))};
  if (const size_t flags = has_dtype ? 7 : 6; flags < arguments.items.size())
    for (const auto& [name, flag] : item(arguments, flags).pairs)
      require(flag->integer == 0, "it is a lazy {0} view, which needs resolve_{0}() before saving", name->text);
  tensor.storage = archive_.storage(archive_.at(fmt::format("{}data/{}", folder_, item(id, 2).text)));
  require(tensor.storage->size() > 0 || product(tensor.sizes) == 0, "{}", saved_without_data);
  validate(tensor);
  return tensor;
}

std::map<std::string, StoredTensor> TorchSave::parts(const Value& value) {
  std::map<std::string, StoredTensor> parts;
  int budget = max_parts;
  add_parts(value, "", budget, parts);
  require(!parts.empty(), "it is a tensor subclass with no tensors inside");
  return parts;
}

void TorchSave::add_parts(const Value& value, const std::string& prefix, int& budget,
                          std::map<std::string, StoredTensor>& parts) {
  const Value* attributes = unwrap(value).attributes;
  if (!attributes) return;
  // A class with __slots__ saves a pair of dicts.
  for (const Value* dict : attributes->kind == Kind::tuple ? attributes->items : std::vector{attributes}) {
    for (const auto& [key, part] : dict->pairs) {
      check(--budget >= 0);
      if (!is_tensor(*part)) continue;
      const std::string name = prefix + std::string(key->text);
      if (std::optional<StoredTensor> plain = tensor(*part))
        parts[name] = std::move(*plain);
      else
        add_parts(*part, name + ".", budget, parts);
    }
  }
}

}  // namespace ptec::inline formats
