#include "backends/qnn/emulator.h"

#include <algorithm>
#include <charconv>
#include <mutex>

#include "backends/qnn/marshal.h"
#include "backends/qnn/serve.h"
#include "backends/qnn/socs.h"
#include "backends/qnn/wire.h"
#include "ir/define_op.h"

namespace ptec::qnn {
namespace {

constexpr std::string_view compile_again = "if the file is damaged, compile the model again";

// The runtime passes over specs that are not its own.
CompileSpec spec_of(const pte::Delegate& delegate) {
  auto specs = delegate.specs;
  std::erase_if(specs, [](const auto& spec) { return spec.first != compile_spec_key; });
  return read_compile_spec(specs);
}

Soc soc_of(const CompileSpec& spec) {
  for (const Soc& soc : known_socs())
    if (soc.id == spec.soc_id) return soc;
  return {fmt::format("id={}", spec.soc_id), spec.soc_id, spec.arch, spec.vtcm_mb};
}

std::optional<int> number_after(std::string_view name, std::string_view prefix) {
  const size_t at = name.find(prefix);
  int number = 0;
  if (at == name.npos ||
      std::from_chars(name.data() + at + prefix.size(), name.data() + name.size(), number).ec != std::errc())
    return std::nullopt;
  return number;
}

// An input or output of a QNN graph. It is bound to an argument of the call, or to a buffer that the delegate keeps
// between calls, or to nothing.
struct Port {
  Tensor tensor;
  std::optional<size_t> argument;
  std::optional<int> buffer;
};

// As the runtime does it: by position, with the inputs sorted by the number in their names.
std::vector<Port> ports_of(const std::vector<Tensor>& listed, Tensor::Kind kind, size_t arguments, bool foreign_names) {
  std::vector<Port> ports;
  std::vector<std::pair<int, size_t>> order;
  for (const Tensor& tensor : listed) {
    if (tensor.kind != kind) continue;
    const Port& port = ports.emplace_back(Port{.tensor = tensor, .buffer = number_after(tensor.name, "mutbuf_")});
    if (port.buffer || (kind == Tensor::output && !foreign_names && !tensor.name.starts_with("output_"))) continue;
    const std::optional<int> rank = kind == Tensor::input && !foreign_names ? number_after(tensor.name, "_") : 0;
    require(rank.has_value(), "the name of its input {} does not give a position", tensor.name);
    order.emplace_back(*rank, ports.size() - 1);
  }
  require(order.size() == arguments, "its graph has {}, but the program passes {}",
          counted(order.size(), kind == Tensor::input ? "input" : "output"), arguments);
  std::ranges::sort(order);
  for (size_t k = 0; k < arguments; ++k) ports[order[k].second].argument = k;
  return ports;
}

// Buffers are handed over as they are, so axes may differ where the elements do not.
void check_fits(const Tensor& tensor, const ptec::Tensor& passed) {
  const bool real = tensor.type == Datatype::f32 || tensor.type == Datatype::f16;
  if (real == is_float(passed.dtype()) && passed.dtype() != DType::bf16 &&
      byte_size(tensor.type) == ptec::byte_size(passed.dtype()) && product(tensor.sizes) == passed.count())
    return;
  throw Error("its tensor {} is [{}] of {}-bit {}, but the program passes {}[{}]", tensor.name, join(tensor.sizes),
              8 * byte_size(tensor.type), real ? "floats" : "integers", passed.dtype(), join(passed.sizes()))
      .help("the emulator runs only the sizes that were compiled; {}", compile_again);
}

// The worker that the partitions of one method share. It keeps nothing from one call to the next, so any number of
// sessions can take turns.
class Emulator {
 public:
  Emulator(std::string libraries, bool any_version) : libraries_(std::move(libraries)), any_version_(any_version) {}

  // Returns the partition's number.
  size_t add(const pte::Delegate& delegate, const std::string& method) {
    partitions_.push_back({delegate, method});
    return partitions_.size() - 1;
  }

  Tensors run(size_t number, const Frame& frame) {
    const std::scoped_lock lock(mutex_);
    Partition& partition = partitions_[number];
    return within(fmt::format("QNN partition {} of {}", number, partition.method), [&] {
      try {
        if (!partition.place) load(partition, frame);
        return execute(number, frame);
      } catch (const Channel::Closed&) {
        throw Partition::failure(fmt::format("Qualcomm's emulator crashed ({})", stop()),
                                 "run the program on a device");
      } catch (...) {
        stop();  // It may be in the middle of a message, or hold half a context.
        throw;
      }
    });
  }

 private:
  struct Partition {
    pte::Delegate delegate;
    std::string method;
    std::optional<size_t> place;  // Among the graphs that the worker has loaded.
    std::vector<Port> inputs, outputs;

    static Error failure(std::string_view reason, std::string_view remedy) {
      return Error("{}", reason).help("{}; otherwise {}", compile_again, remedy);
    }
  };

  void start(const Soc& soc) {
    const Compiler::Options options{.libraries = find_libraries(libraries_), .soc = soc, .any_version = any_version_};
    process_ = start_worker(options);
    wire::Reader(process_->channel().receive()).next<wire::Greeting>().throw_if_refused();
  }

  // Says how the worker ended. The next call starts another.
  std::string stop() {
    std::string ending = process_ ? process_->stop() : "";
    process_.reset();
    for (Partition& partition : partitions_) partition.place.reset();
    loaded_ = 0;
    return ending;
  }

  void load(Partition& partition, const Frame& frame) {
    try {
      const CompileSpec spec = spec_of(partition.delegate);
      require_emulable(partition.delegate);
      if (spec.compiled_on_device)
        throw Error("it is left for the device to compile").help("lower the model again, without online_prepare");
      const Bytes binary = unwrap_context(partition.delegate.payload);
      if (!process_) start(soc_of(spec));
      Channel& channel = process_->channel();
      channel.send(bytes_of(wire::message(wire::Request::load, partition.method)));
      channel.send(binary.span());
      std::string failure;
      std::vector<Tensor> listed;
      wire::Reader{channel.receive()}(failure, listed);
      if (!failure.empty()) throw Partition::failure(failure, "use the QAIRT that compiled it, or a later one");
      partition.inputs = ports_of(listed, Tensor::input, frame.in.size(), spec.foreign_names);
      partition.outputs = ports_of(listed, Tensor::output, frame.out.size(), spec.foreign_names);
      partition.place = loaded_++;
    } catch (Error& error) {
      if (error.remedy.empty()) error.remedy = compile_again;
      throw;
    }
  }

  Tensors execute(size_t number, const Frame& frame) {
    const Partition& partition = partitions_[number];
    // Undefined at first on a device, and zeros here.
    const auto buffer = [&](const Port& port) -> ptec::Tensor& {
      ptec::Tensor& kept = frame.session.state[fmt::format("qnn {} {} {}", partition.method, number, *port.buffer)];
      if (const int64_t size = data_size(port.tensor); kept.count() != size) {
        kept = {DType::u8, {size}};
        std::memset(kept.data(), 0, size);
      }
      return kept;
    };
    Tensors results;
    for (int k = 0; k < std::ssize(frame.out); ++k) results.push_back(frame.allocate(k));
    for (const Port& port : partition.inputs)
      if (port.argument) check_fits(port.tensor, frame.in[*port.argument]);
    for (const Port& port : partition.outputs)
      if (port.argument) check_fits(port.tensor, results[*port.argument]);

    Channel& channel = process_->channel();
    channel.send(bytes_of(wire::message(wire::Request::execute, *partition.place, partition.inputs.size())));
    for (const Port& port : partition.inputs)
      channel.send((port.argument ? frame.in[*port.argument] : buffer(port)).bytes().span());
    if (const auto failure = wire::Reader(channel.receive()).next<std::string>(); !failure.empty())
      throw Partition::failure(failure, "run the program on a device");
    for (const Port& port : partition.outputs) {
      const Bytes data = channel.receive();
      ensure(data.size() == data_size(port.tensor), "the worker sends each output whole");
      if (port.argument) std::memcpy(results[*port.argument].data(), data.data(), data.size());
      if (port.buffer) buffer(port) = ptec::Tensor(DType::u8, {data_size(port.tensor)}, data).clone();
    }
    return results;
  }

  std::string libraries_;
  bool any_version_;
  std::mutex mutex_;
  std::vector<Partition> partitions_;
  std::unique_ptr<WorkerProcess> process_;
  size_t loaded_ = 0;
};

struct Call {
  static const OpInfo info;
  std::shared_ptr<Emulator> emulator;
  int64_t partition = 0;
  Types results;
  void fields(Fields& f) { f("partition", partition); }
  Types infer(const Types&) const {
    require(emulator != nullptr, "a QNN partition comes only from a program");
    return results;
  }
  Tensors run(const Frame& frame) const { return emulator->run(partition, frame); }
};
// Ordered, because the delegate may keep buffers of its own.
const OpInfo Call::info = define_op<Call>("qnn_partition", opaque | ordered);

}  // namespace

void require_emulable(const pte::Delegate& delegate) {
  if (spec_of(delegate).shares_weights)
    throw Error("its methods share their weights, which the emulator does not support")
        .help("to try the model here, compile it with --no-weight-sharing");
}

Values import_call(const pte::Delegate& delegate, const std::string& method, ptec::Graph& graph, const Values& inputs,
                   const Types& outputs, const std::string& libraries, bool any_version) {
  const std::vector<ptec::Node*> nodes = graph.nodes();
  const auto earlier = std::ranges::find_if(nodes, [](const ptec::Node* node) { return node->as<Call>() != nullptr; });
  const std::shared_ptr<Emulator> emulator =
      earlier == nodes.end() ? std::make_shared<Emulator>(libraries, any_version) : (*earlier)->as<Call>()->emulator;
  return graph.add_node(Call{emulator, static_cast<int64_t>(emulator->add(delegate, method)), outputs}, inputs)
      .outputs();
}

std::string describe(const pte::Delegate& delegate) {
  try {
    const CompileSpec spec = spec_of(delegate);
    return fmt::format("{} (Hexagon v{}), {}{}{}{}", soc_of(spec).name, spec.arch, spec.fp16 ? "fp16" : "quantized",
                       spec.performance_mode ? ", " + performance_modes()[spec.performance_mode] : "",
                       spec.shares_weights ? ", shared weights" : "",
                       spec.compiled_on_device ? ", compiled on the device" : "");
  } catch (const Error& error) {
    return error.message;
  }
}

}  // namespace ptec::qnn
