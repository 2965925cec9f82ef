// Runs programs on ExecuTorch's C++ runtime as a phone's app would: with XNNPACK's weight cache on, and no Python.
//
//   runner file|buffer|shared CALLS RESULTS PROGRAM.pte[,WEIGHTS.ptd]...
//
// Every program stays loaded to the end, so they share the cache. wire.py has the form of the calls and results.
#include <executorch/extension/data_loader/buffer_data_loader.h>
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/extension/threadpool/threadpool_guard.h>
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/platform/runtime.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <deque>
#include <fstream>
#include <iostream>
#include <iterator>

namespace {

namespace aten = executorch::aten;
namespace et = executorch::extension;
using executorch::runtime::Error;
using executorch::runtime::EValue;

// Any other tag is a tensor's ScalarType.
enum Tag : int8_t { integer = -1, real = -2, boolean = -3, none = -4 };
// XNNPACK may read past the end of a tensor.
constexpr size_t over_read = 128;

// It does nothing, but bench/count_instructions.cpp watches for it.
void mark() { syscall(SYS_getpid, 0x70746563); }

void require_ok(Error error, const std::string& what) {
  if (error != Error::Ok) throw std::runtime_error(what + ": error " + std::to_string(static_cast<int>(error)));
}

class CallReader {
 public:
  explicit CallReader(const std::string& path) : in_(path, std::ios::binary) { in_.exceptions(std::ios::failbit); }

  bool done() { return in_.peek() == EOF; }

  int64_t word() {
    int64_t result = 0;
    in_.read(reinterpret_cast<char*>(&result), sizeof result);
    return result;
  }

  std::string bytes() {
    std::string result(word(), '\0');
    in_.read(result.data(), std::ssize(result));
    return result;
  }

  EValue value() {
    const int64_t tag = word();
    if (tag >= 0) return tensor(static_cast<aten::ScalarType>(tag));
    const int64_t bits = word();
    if (tag == real) return {std::bit_cast<double>(bits)};
    if (tag == boolean) return {bits != 0};
    return tag == integer ? EValue(bits) : EValue();
  }

 private:
  EValue tensor(aten::ScalarType type) {
    std::vector<aten::SizesType> sizes(word());
    std::vector<aten::DimOrderType> order(sizes.size());
    for (auto& size : sizes) size = static_cast<aten::SizesType>(word());
    for (auto& axis : order) axis = static_cast<aten::DimOrderType>(word());
    void* data = storage_.emplace_back(bytes() + std::string(over_read, '\0')).data();
    return {*tensors_.emplace_back(et::make_tensor_ptr(sizes, data, order, {}, type))};
  }

  std::ifstream in_;
  std::deque<std::string> storage_;
  std::deque<et::TensorPtr> tensors_;
};

class ResultWriter {
 public:
  explicit ResultWriter(const std::string& path) : out_(path, std::ios::binary) { out_.exceptions(std::ios::failbit); }

  void words(std::initializer_list<int64_t> list) {
    for (const int64_t word : list) out_.write(reinterpret_cast<const char*>(&word), sizeof word);
  }

  void value(const EValue& value) {
    if (value.isTensor()) return tensor(value.toTensor());
    if (value.isInt()) return words({integer, value.toInt()});
    if (value.isDouble()) return words({real, std::bit_cast<int64_t>(value.toDouble())});
    if (value.isBool()) return words({boolean, value.toBool()});
    words({none, 0});
  }

 private:
  void tensor(const aten::Tensor& tensor) {
    const auto size = static_cast<int64_t>(tensor.nbytes());
    words({static_cast<int64_t>(tensor.scalar_type()), tensor.dim()});
    for (const int64_t length : tensor.sizes()) words({length});
    for (const int64_t axis : tensor.dim_order()) words({axis});
    words({size});
    out_.write(static_cast<const char*>(tensor.const_data_ptr()), size);
  }

  std::ofstream out_;
};

class Programs {
 public:
  void add_from_file(const std::string& paths) {
    const size_t comma = paths.find(',');
    if (comma == std::string::npos)
      modules_.emplace_back(paths);
    else
      modules_.emplace_back(paths.substr(0, comma), paths.substr(comma + 1));
  }

  // As from an Android asset. Keys that name one segment then give one pointer.
  void add_from_buffer(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    const std::string& bytes =
        buffers_.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
    modules_.emplace_back(std::make_unique<et::BufferDataLoader>(bytes.data(), bytes.size()));
  }

  void add_with_shared_arenas(const std::string& path) {
    modules_.emplace_back(path, et::Module::LoadMode::File, nullptr, nullptr, nullptr, /*share_memory_arenas=*/true);
  }

  et::Module& operator[](size_t index) { return modules_.at(index); }

 private:
  std::deque<std::string> buffers_;
  std::deque<et::Module> modules_;
};

void turn_weight_cache_on() {
  executorch::runtime::BackendOptions<1> options;
  require_ok(options.set_option("weight_cache_enabled", true), "cannot name the weight cache");
  require_ok(executorch::runtime::set_option("XnnpackBackend", options.view()), "cannot turn the weight cache on");
}

void run(const std::vector<std::string>& arguments) {
  const et::threadpool::NoThreadPoolGuard one_thread;
  executorch::runtime::runtime_init();
  turn_weight_cache_on();
  Programs programs;
  for (size_t k = 3; k < arguments.size(); ++k) {
    if (arguments[0] == "buffer")
      programs.add_from_buffer(arguments[k]);
    else if (arguments[0] == "shared")
      programs.add_with_shared_arenas(arguments[k]);
    else
      programs.add_from_file(arguments[k]);
  }

  CallReader calls(arguments.at(1));
  ResultWriter results(arguments.at(2));
  while (!calls.done()) {
    et::Module& module = programs[calls.word()];
    const std::string method = calls.bytes();
    std::vector<EValue> inputs(calls.word());
    for (EValue& input : inputs) input = calls.value();
    require_ok(module.load_method(method), "does not load");
    mark();
    const auto outputs = module.execute(method, inputs);
    mark();
    results.words({static_cast<int64_t>(outputs.error()), outputs.ok() ? std::ssize(*outputs) : 0});
    if (!outputs.ok()) continue;
    for (const EValue& output : *outputs) results.value(output);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::cerr << "Error: " << error.what() << '\n';
  return 1;
}
