#include "formats/samples/saved_tensors.h"

#include "formats/torch_save.h"

namespace ptec::inline formats {
namespace {

// Values may be shared, and may contain themselves.
constexpr int deepest_nesting = 8;
constexpr int64_t most_saved_values = (1 << 20) / limits::shrink;

class TensorCollector {
 public:
  explicit TensorCollector(zip::Archive archive) : saved_(std::move(archive)) { add(saved_.root(), "", 0); }

  std::vector<std::pair<std::string, StoredTensor>> found;

 private:
  using Kind = pickle::Value::Kind;

  void add(const pickle::Value& value, std::string_view name, int depth) {
    require(depth <= deepest_nesting && ++visited_ <= most_saved_values,
            "it is past the limit of {} values, nested {} deep", most_saved_values, deepest_nesting);
    if (value.kind == Kind::none) return;
    if (value.kind == Kind::integer) {
      const Bytes number = Bytes::copy_of(std::as_bytes(std::span(&value.integer, 1)));
      found.emplace_back(name, StoredTensor{.dtype = DType::i64, .storage = storage_of(number)});
    } else if (TorchSave::is_tensor(value)) {
      const std::optional<StoredTensor> tensor = saved_.tensor(value);
      if (!tensor) throw Error("it holds a subclass of tensors").help("save plain tensors");
      found.emplace_back(name, *tensor);
    } else if (const pickle::Value* data = value.state ? value.state->find("data") : nullptr) {
      add(*data, name, depth + 1);  // transformers' BatchEncoding and BatchFeature wrap a dict.
    } else {
      add_contents(value, depth + 1);
    }
  }

  void add_contents(const pickle::Value& value, int depth) {
    const bool is_container = value.kind == Kind::tuple || value.kind == Kind::list || value.kind == Kind::dict;
    if (!is_container && value.pairs.empty())
      throw Error("it holds something other than tensors, such as text, a float, a NumPy array or a module")
          .help("save the inputs alone: a tensor, or a tuple, list or dict of them");
    for (const pickle::Value* item : value.items) add(*item, "", depth);
    for (const auto& [key, item] : value.pairs) add(*item, key->text, depth);
  }

  TorchSave saved_;
  int64_t visited_ = 0;
};

}  // namespace

std::vector<std::pair<std::string, StoredTensor>> read_saved_tensors(zip::Archive archive) {
  return TensorCollector(std::move(archive)).found;
}

}  // namespace ptec::inline formats
