// Registers the engine with ExecuTorch's runtime. No other file knows that runtime's types, and no exception leaves it.
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/core/exec_aten/util/tensor_util.h>
#include <executorch/runtime/platform/log.h>

#include <algorithm>

#include "delegate/loaded_partition.h"

// The wheel has the library of the app's thread pool, but no header for it.
struct pthreadpool;
extern "C" size_t pthreadpool_get_threads_count(pthreadpool* pool);
namespace executorch::extension::threadpool {
pthreadpool* get_pthreadpool();  // Null inside a NoThreadPoolGuard.
}

namespace ptec::delegate {
namespace {

namespace et = executorch::runtime;

int app_threads() {
  pthreadpool* pool = executorch::extension::threadpool::get_pthreadpool();
  return pool ? static_cast<int>(pthreadpool_get_threads_count(pool)) : 1;
}

// Logs whatever `action` throws. A refusal becomes `refused`.
template <class Action>
et::Error status_of(et::Error refused, const Action& action) noexcept {
  try {
    try {
      action();
      return et::Error::Ok;
    } catch (const Error& error) {
      ET_LOG(Error, "ptec: %s", printable(error.message).c_str());
      if (!error.remedy.empty()) ET_LOG(Error, "ptec: %s", printable(error.remedy).c_str());
      return refused;
    }
  } catch (const std::bad_alloc&) {
    ET_LOG(Error, "ptec: there is not enough memory");
    return et::Error::MemoryAllocationFailed;
  } catch (const std::exception& bug) {
    ET_LOG(Error, "ptec: please report this bug: %s", bug.what());
    return et::Error::Internal;
  }
}

// With a loader that maps the file, these are its own pages.
Bytes named_data(const et::NamedDataMap* data, const std::string& key) {
  et::Result<et::FreeableBuffer> found = data ? data->get_data(key) : et::Error::NotFound;
  if (!found.ok())
    throw Error("the weight {} cannot be read (error {:#x})", key, static_cast<int>(found.error()))
        .help("if the program has its weights in a .ptd, give that file to the Module too");
  const auto buffer = std::make_shared<et::FreeableBuffer>(std::move(*found));
  return {buffer, {static_cast<const std::byte*>(buffer->data()), buffer->size()}};
}

// With a .ptd, each method has a map of its own that joins those of the two files. Their keys stay where they are.
DataIdentity identity_of(const et::NamedDataMap* data) {
  const et::Result<uint32_t> count = data ? data->get_num_keys() : et::Error::NotFound;
  if (!count.ok() || *count == 0) return {};
  const et::Result<const char*> first = data->get_key(0), last = data->get_key(*count - 1);
  require(first.ok() && last.ok(), "the keys of its weights cannot be read");
  return {*first, *last};
}

DType dtype_of(executorch::aten::ScalarType type) {
  using enum executorch::aten::ScalarType;
  switch (type) {
    case Bool: return DType::boolean;
    case Byte: return DType::u8;
    case Char: return DType::i8;
    case Short: return DType::i16;
    case UInt16: return DType::u16;
    case Int: return DType::i32;
    case Long: return DType::i64;
    case Half: return DType::f16;
    case BFloat16: return DType::bf16;
    case Float: return DType::f32;
    case Double: return DType::f64;
    default: throw Error("the engine has no dtype with the number {}", static_cast<int>(type));
  }
}

class RuntimeArguments final : public Arguments {
 public:
  explicit RuntimeArguments(et::Span<et::EValue*> values) : values_(values) {}

  size_t count() const override { return values_.size(); }

  int64_t integer(size_t k) const override {
    require(values_[k]->isInt(), "argument {} is not an integer", k);
    return values_[k]->toInt();
  }

  Tensor tensor(size_t k) const override {
    const executorch::aten::Tensor& x = runtime_tensor(k);
    return {.sizes = {x.sizes().data(), x.sizes().size()},
            .dtype = dtype_of(x.scalar_type()),
            .data = static_cast<std::byte*>(x.mutable_data_ptr())};
  }

  void resize(size_t k, std::span<const int32_t> sizes) override {
    if (std::ranges::equal(tensor(k).sizes, sizes)) return;
    const et::Error error = et::resize_tensor(runtime_tensor(k), et::ArrayRef<int32_t>(sizes.data(), sizes.size()));
    require(error == et::Error::Ok, "argument {} has no room for its result", k);
  }

 private:
  const executorch::aten::Tensor& runtime_tensor(size_t k) const {
    require(values_[k]->isTensor(), "argument {} is not a tensor", k);
    return values_[k]->toTensor();
  }

  et::Span<et::EValue*> values_;
};

class EngineBackend final : public et::BackendInterface {
 public:
  bool is_available() const override { return true; }

  et::Result<et::DelegateHandle*> init(et::BackendInitContext& context, et::FreeableBuffer* processed,
                                       et::ArrayRef<et::CompileSpec>) const override {
    std::unique_ptr<LoadedPartition> partition;
    const et::Error error = status_of(et::Error::InvalidProgram, [&] {
      const Payload payload(Bytes(nullptr, {static_cast<const std::byte*>(processed->data()), processed->size()}));
      const et::NamedDataMap* data = context.get_named_data_map();
      partition = std::make_unique<LoadedPartition>(
          payload, identity_of(data),
          [data](const std::string& key) -> LoadData { return [data, key] { return named_data(data, key); }; });
    });
    processed->Free();
    if (error != et::Error::Ok) return error;
    return partition.release();
  }

  et::Error execute(et::BackendExecutionContext&, et::DelegateHandle* handle,
                    et::Span<et::EValue*> values) const override {
    return status_of(et::Error::InvalidArgument, [&] {
      RuntimeArguments arguments(values);
      static_cast<LoadedPartition*>(handle)->run(arguments, app_threads());
    });
  }

  void destroy(et::DelegateHandle* handle) const override { delete static_cast<LoadedPartition*>(handle); }
};

EngineBackend backend;
[[maybe_unused]] const et::Error registration = et::register_backend({backend_id, &backend});

}  // namespace
}  // namespace ptec::delegate
