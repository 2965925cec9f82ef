#include "backends/qnn/compiler.h"

#include <deque>
#include <future>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "backends/qnn/marshal.h"
#include "backends/qnn/serve.h"
#include "backends/qnn/wire.h"
#include "base/text.h"

namespace ptec::qnn {
namespace {

using wire::Request;

// The validator may look at the values of a constant this small, such as an exponent or a few indices.
constexpr int64_t small_constant = 256;

// Why the library's 32-bit fields cannot describe the tensor, if they cannot.
std::optional<std::string> too_large(const Tensor& tensor) {
  int64_t bytes = byte_size(tensor.type);
  for (const int64_t size : tensor.sizes)
    if (!std::in_range<uint32_t>(size) || __builtin_mul_overflow(bytes, size, &bytes) ||
        !std::in_range<uint32_t>(bytes))
      return fmt::format("QNN takes tensors under 4 GB, not one of sizes [{}]", join(tensor.sizes));
  return {};
}

// All that the library is told of a tensor. It trusts the lengths of the arrays.
Tensor declared(const Tensor& tensor, std::string name) {
  const Quantization& given = tensor.quantization;
  const int64_t count = std::ssize(given.scales);
  ensure(given.offsets.size() == count, "each scale has an offset");
  ensure(given.axis < 0 ? count <= 1 : given.axis < std::ssize(tensor.sizes) && count == tensor.sizes[given.axis],
         "a tensor has one scale, or one for each position along an axis");
  ensure(given.multipliers.empty() || (given.axis >= 0 && count > 0 && given.multipliers.size() % count == 0),
         "every channel has as many blocks");
  return {std::move(name), tensor.kind, tensor.type, tensor.sizes, given};
}

void check_lists(const Node& node) {
  for (const Parameter& parameter : node.parameters)
    if (const auto* list = std::get_if<Parameter::List>(&parameter.value))
      ensure(byte_size(list->type) == 4 && product(list->sizes) == std::ssize(list->values),
             "a list parameter has as many 32-bit values as its sizes say");
}

Bytes loaded(const Tensor& tensor) {
  ensure(tensor.load != nullptr, "a constant has data");
  Bytes data = tensor.load();
  if (data.size() != data_size(tensor))
    throw Bug("the constant '{}' has {} bytes, but its sizes call for {}", tensor.name, data.size(), data_size(tensor));
  return data;
}

// Works each large constant out while the library is busy with the one before.
class Lookahead {
 public:
  explicit Lookahead(const Graph& graph) {
    for (const Node& node : graph.nodes)
      for (const int place : node.inputs)
        if (const Tensor& tensor = graph.tensors.at(place);
            tensor.kind == Tensor::constant && data_size(tensor) > 64 << 10)
          queue_.push_back(&tensor);
    start();
  }
  Bytes take(const Tensor& tensor) {
    if (queue_.empty() || queue_.front() != &tensor) return loaded(tensor);
    Bytes data = next_.get();
    while (!queue_.empty() && queue_.front() == &tensor) queue_.pop_front();
    start();
    return data;
  }

 private:
  void start() {
    if (!queue_.empty()) next_ = std::async([tensor = queue_.front()] { return loaded(*tensor); });
  }
  std::deque<const Tensor*> queue_;
  std::future<Bytes> next_;
};

void send_graph(Channel& channel, const Graph& graph) {
  Lookahead constants(graph);
  channel.send(bytes_of(wire::message(Request::graph, graph.name)));
  std::vector<int> places(graph.tensors.size(), -1);  // Among those that the worker has.
  std::unordered_set<std::string_view> names;
  int count = 0;
  const auto send_once = [&](int index) {
    if (places.at(index) >= 0) return places[index];
    const Tensor& tensor = graph.tensors[index];
    const bool usable =
        !tensor.name.empty() && !tensor.name.starts_with(own_prefix) && names.insert(tensor.name).second;
    const std::string name = usable ? tensor.name : fmt::format("{}{}", own_prefix, count);
    ensure(usable || tensor.name.empty() || tensor.kind > Tensor::output, "inputs and outputs have distinct names");
    channel.send(bytes_of(wire::message(Request::tensor, declared(tensor, name))));
    if (tensor.kind == Tensor::constant) {
      const Bytes data = constants.take(tensor);
      data.prefetch();
      channel.send(data.span());
      data.release();
    }
    return places[index] = count++;
  };
  // The binary lists them in the order of their creation.
  for (int i = 0; i < std::ssize(graph.tensors); ++i)
    if (graph.tensors[i].kind <= Tensor::output) send_once(i);
  for (Node node : graph.nodes) {
    check_lists(node);
    for (int& place : node.inputs) place = send_once(place);
    for (int& place : node.outputs) place = send_once(place);
    channel.send(bytes_of(wire::message(Request::node, node)));
  }
}

// Each term is ten times or more what real models take.
Budget budget_for(const std::vector<Graph>& graphs) {
  Budget budget{.cpu_seconds = 8, .bytes = uint64_t{1} << 30};
  for (const Graph& graph : graphs) {
    uint64_t bytes = 0;
    for (const Tensor& tensor : graph.tensors) bytes += data_size(tensor);
    budget.cpu_seconds += 0.1 * static_cast<double>(graph.nodes.size()) + 5e-6 * static_cast<double>(bytes);
    budget.bytes += (uint64_t{4} << 20) * graph.nodes.size() + 100 * bytes;
  }
  return budget;
}

void send_budget(Channel& channel, const Budget& budget) {
  channel.send(bytes_of(wire::message(Request::budget, budget.cpu_seconds, budget.bytes)));
}

Emulation run_graph(Channel& channel, size_t place, const Bytes& payload, const std::string& name,
                    const std::vector<Bytes>& inputs) {
  Emulation result;
  std::vector<Tensor> ports;
  channel.send(bytes_of(wire::message(Request::load, name)));
  channel.send(unwrap_context(payload).span());
  wire::Reader{channel.receive()}(result.failure, ports);
  if (!result.failure.empty()) return result;
  channel.send(bytes_of(wire::message(Request::execute, place, inputs.size())));
  for (const Bytes& input : inputs) channel.send(input.span());
  wire::Reader{channel.receive()}(result.failure);
  for (size_t k = inputs.size(); k < ports.size() && result.failure.empty(); ++k)
    result.outputs.push_back(channel.receive());
  return result;
}

Context build_context(Channel& channel, const std::vector<Graph>& graphs, int partition, bool share_weights) {
  Context context;
  channel.send(bytes_of(wire::message(Request::context, share_weights && graphs.size() > 1)));
  for (const Graph& graph : graphs) {
    send_graph(channel, graph);
    channel.send(bytes_of(wire::message(Request::finalize)));
    wire::Reader{channel.receive()}(context.failure, context.estimates.emplace_back());
    if (!context.failure.empty()) return {.failure = context.failure};
  }
  channel.send(bytes_of(wire::message(Request::binary, partition)));
  wire::Reader{channel.receive()}(context.failure, context.seconds);
  if (context.failure.empty()) context.payload = channel.receive();
  return context;
}

}  // namespace

struct Compiler::Worker {
  void start() {
    process = start_worker(options);
    greeted = false;
    loaded_graphs = 0;
  }

  // For a process that has hung up. Says how it crashed. If it was cut off instead, no layer is to blame, and this and
  // every later call refuse.
  std::string crash() {
    const std::string cause = process->stop();
    std::string ending = fmt::format("{} ({})", process->was_over_budget() ? "was stopped" : "crashed", cause);
    if (process->was_cut_off())
      cut_off =
          Error("the process that runs Qualcomm's compiler was ended by {}", cause)
              .help("the system does that when memory runs out; free some, or raise its limits, and compile again");
    process.reset();
    throw_if_cut_off();
    return ending;
  }
  void throw_if_cut_off() const {
    if (cut_off) throw Error(*cut_off);
  }

  // To a process that has loaded the library.
  Channel& ready() {
    throw_if_cut_off();
    if (!process && greeting.refusal.empty()) start();
    if (!greeted) {
      try {
        greeting = wire::Reader(process->channel().receive()).next<wire::Greeting>();
      } catch (const Channel::Closed&) {
        greeting.refusal = fmt::format("Qualcomm's library in {} {} as it started", options.libraries, crash());
      }
      greeted = true;
    }
    greeting.throw_if_refused();
    return process->channel();
  }

  Options options;
  std::unique_ptr<WorkerProcess> process;
  bool greeted = false;
  size_t loaded_graphs = 0;
  wire::Greeting greeting;
  std::optional<Error> cut_off;

  std::unordered_map<std::string, std::string> answers;  // The validator's, by request.
};

Compiler::Compiler(Options options) : worker_(std::make_unique<Worker>()) {
  worker_->options = std::move(options);
  worker_->start();
}

Compiler::~Compiler() = default;

std::string Compiler::version() {
  worker_->throw_if_cut_off();
  if (worker_->greeting.version.empty()) worker_->ready();
  return worker_->greeting.version;
}

std::optional<std::string> Compiler::validate(const std::vector<Tensor>& tensors, const Node& node) {
  std::optional<std::string> reason = ask_validator(tensors, node);
  if (!reason) return reason;
  // A library that is short of memory or threads rejects everything, even this.
  const Tensor bytes{.type = Datatype::uq8, .sizes = {8}, .quantization = {{1}, {0}}};
  if (const std::optional<std::string> failure = ask_validator({bytes, bytes}, {"Relu", {0}, {1}}))
    worker_->cut_off =
        Error("Qualcomm's compiler cannot work: {}", *failure)
            .help("it is likely short of memory or threads; free some, or raise the limits, and compile again");
  worker_->throw_if_cut_off();
  return reason;
}

std::optional<std::string> Compiler::ask_validator(const std::vector<Tensor>& tensors, const Node& node) {
  check_lists(node);
  // Named and numbered by their roles, so that equal nodes make equal requests.
  Node alone = node;
  std::vector<Tensor> operands;
  std::vector<std::string> data;
  for (std::vector<int>* places : {&alone.inputs, &alone.outputs})
    for (size_t i = 0; i < places->size(); ++i) {
      const Tensor& tensor = tensors.at((*places)[i]);
      if (auto reason = too_large(tensor)) return reason;
      (*places)[i] = static_cast<int>(operands.size());
      operands.push_back(declared(tensor, fmt::format("{}{}", places == &alone.inputs ? "in" : "out", i)));
      const bool small = tensor.kind == Tensor::constant && tensor.load && data_size(tensor) <= small_constant;
      data.emplace_back(small ? std::string(loaded(tensor).text()) : "");
    }
  std::string request = wire::message(Request::validate, operands, data, alone);
  auto known = worker_->answers.find(request);
  if (known == worker_->answers.end()) {
    Channel& channel = worker_->ready();
    std::string reason;
    try {
      channel.send(bytes_of(request));
      wire::Reader{channel.receive()}(reason);
    } catch (const Channel::Closed&) {
      reason = fmt::format("QNN's validator {} on {}", worker_->crash(), node.type);
    }
    known = worker_->answers.emplace(std::move(request), reason).first;
  }
  return known->second.empty() ? std::nullopt : std::optional(known->second);
}

Context Compiler::build(const std::vector<Graph>& graphs, int partition) {
  for (const Graph& graph : graphs)
    for (const Tensor& tensor : graph.tensors)
      if (const auto reason = too_large(tensor)) return {.failure = *reason};
  Channel& channel = worker_->ready();
  try {
    send_budget(channel, budget_for(graphs));
    Context context = build_context(channel, graphs, partition, worker_->options.share_weights);
    send_budget(channel, {});
    // What a failure leaves behind in the library is anyone's guess.
    if (!context.failure.empty()) worker_->process.reset();
    return context;
  } catch (const Channel::Closed&) {
    return {.failure = fmt::format("QNN's compiler {}", worker_->crash())};
  } catch (...) {
    worker_->process.reset();  // It holds half a graph.
    throw;
  }
}

Emulation Compiler::emulate(const Bytes& payload, const std::string& graph, const std::vector<Bytes>& inputs,
                            double seconds) {
  Channel& channel = worker_->ready();
  try {
    send_budget(channel, {.cpu_seconds = 10 + 30 * seconds});
    Emulation result = run_graph(channel, worker_->loaded_graphs++, payload, graph, inputs);
    send_budget(channel, {});
    if (!result.failure.empty()) worker_->process.reset();
    return result;
  } catch (const Channel::Closed&) {
    return {.failure = fmt::format("it {}", worker_->crash())};
  } catch (...) {
    worker_->process.reset();  // It may be in the middle of a message.
    throw;
  }
}

void Compiler::dismiss() {
  if (worker_->process) worker_->process->kill();
}

}  // namespace ptec::qnn
