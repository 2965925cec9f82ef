// An app that links ptec's backend, and shows what that asks of the process.
//
//   app decode DECODER.pte THREADS    the allocations of its first calls and of later ones, and the threads that they
//                                     started. 0 threads turns the pool off.
//   app load PROGRAM.pte [WEIGHTS.ptd]    the kB of memory that loading the methods `a` and then `b` adds
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/extension/threadpool/threadpool_guard.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <iostream>

// The wheel has no header for these.
namespace executorch::extension::threadpool {
class ThreadPool {
 public:
  bool _unsafe_reset_threadpool(uint32_t threads);  // NOLINT(readability-identifier-naming)
};
ThreadPool* get_threadpool();
}  // namespace executorch::extension::threadpool

namespace {

namespace et = executorch::extension;

std::atomic<int64_t> allocations;

void require(bool condition, const char* failure) {
  if (!condition) throw std::runtime_error(failure);
}

int64_t running_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), std::filesystem::directory_iterator());
}

// Of the call alone, as Module::execute() makes a list for the outputs.
int64_t allocations_in(executorch::runtime::Method& method, int tokens, int64_t position) {
  const et::TensorPtr ids = et::make_tensor_ptr({1, tokens}, std::vector<int64_t>(tokens, 7));
  const et::TensorPtr first = et::make_tensor_ptr({1}, std::vector{position});
  using executorch::runtime::Error;
  require(method.set_input(*ids, 0) == Error::Ok && method.set_input(*first, 1) == Error::Ok, "it takes other inputs");
  const int64_t before = allocations;
  require(method.execute() == Error::Ok, "a call failed");
  return allocations - before;
}

void decode(const std::string& path, int threads) {
  et::threadpool::NoThreadPoolGuard::set_enabled(threads == 0);
  if (threads > 0) et::threadpool::get_threadpool()->_unsafe_reset_threadpool(threads);
  et::Module module(path, et::Module::LoadMode::Mmap);
  const auto method = module.method("forward");
  require(method.ok(), "it does not load");

  constexpr int prompt = 16, context = 600;
  const int64_t idle_threads = running_threads();
  const int64_t cold = allocations_in(**method, prompt, 0) + allocations_in(**method, 1, prompt);
  int64_t warm = 0, position = prompt + 1;
  for (; position < context - prompt; ++position) warm += allocations_in(**method, 1, position);
  warm += allocations_in(**method, prompt, position);
  std::cout << cold << ' ' << warm << ' ' << running_threads() - idle_threads << '\n';
}

int64_t anonymous_kilobytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "RssAnon:";) continue;
  int64_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes;
}

void load(const std::string& path, const std::vector<std::string>& weights) {
  et::Module module(path, weights, et::Module::LoadMode::Mmap);
  for (const char* name : {"a", "b"}) {
    const int64_t before = anonymous_kilobytes();
    require(module.load_method(name) == executorch::runtime::Error::Ok, "it does not load");
    std::cout << anonymous_kilobytes() - before << '\n';
  }
}

}  // namespace

void* operator new(size_t size, std::align_val_t alignment) {
  ++allocations;
  const auto unit = static_cast<size_t>(alignment);
  return std::aligned_alloc(unit, (size / unit + 1) * unit);
}
void* operator new(size_t size) { return operator new(size, std::align_val_t{alignof(std::max_align_t)}); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

int main(int argc, char** argv) try {
  if (std::string(argv[1]) == "load")
    load(argv[2], {argv + 3, argv + argc});
  else
    decode(argv[2], std::stoi(argv[3]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "Error: " << error.what() << '\n';
  return 1;
}
