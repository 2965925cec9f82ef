#include "backends/qnn/library.h"

#include <algorithm>
#include <bit>

#include "backends/qnn/host.h"
#include "backends/qnn/log.h"
#include "base/os/os.h"
#include "base/pages.h"
#include "base/parse.h"
#include "base/text.h"

namespace ptec::qnn {
namespace {

constexpr int oldest_release = 47, newest_release = 51;
constexpr std::string_view tested_release = "use QAIRT 2.47 to 2.51, as in `pip install onnxruntime-qnn==2.7.0`";

// Good graphs log errors too, so only the status judges.
Log check_call(abi::Status status, std::string_view failure) {
  Log log = take_log();
  if (status == 0) return log;
  constexpr abi::Status unknown_op = 4005;
  const std::string reason = (status & 0xffff) == unknown_op ? "it has no such op" : reason_in(log.errors);
  if (reason.empty()) throw Error("{} (error {})", failure, status & 0xffff);
  throw Error("{}: {}", failure, reason);
}

void* function_in(const std::string& path, const char* name) {
  void* address = nullptr;
  try {
    address = os::load_symbol(path, name);
  } catch (const std::runtime_error& failure) {
    throw Error("cannot load {}", path).note("{}", failure.what());
  }
  require(address != nullptr, "{} has no function {}", path, name);
  return address;
}

// The newest interface of the major version whose layout we know.
template <class Provider>
const Provider* negotiate(const std::string& path, const char* entry, uint32_t major) {
  const Provider* const* providers = nullptr;
  uint32_t count = 0;
  if (reinterpret_cast<abi::ListProviders<Provider>>(function_in(path, entry))(&providers, &count) != 0) count = 0;
  const Provider* best = nullptr;
  for (const Provider* each : std::span(providers, count))
    if (each->version.major == major && (!best || each->version.minor > best->version.minor)) best = each;
  if (!best) throw Error("{} does not offer version {} of its interface", path, major).help("{}", tested_release);
  return best;
}

class Settings {
 public:
  void add(const abi::Option& option) {
    pointers_.back() = &configs_.emplace_back(abi::Config{.option = &options_.emplace_back(option)});
    pointers_.push_back(nullptr);
  }
  abi::Configs list() const { return configs_.empty() ? nullptr : pointers_.data(); }

 private:
  std::deque<abi::Option> options_;
  std::deque<abi::Config> configs_;
  std::vector<const abi::Config*> pointers_{nullptr};
};

// Each starts with its number. The SoC's id is the third word, but the second in QAIRT 2.49.
abi::Option soc_option(uint32_t id) { return {{0, id, id}}; }
abi::Option weight_sharing_option() { return {{1, 1, 1}}; }
abi::Option optimization_option(int level) { return {{1, 0, 3, std::bit_cast<uint32_t>(static_cast<float>(level))}}; }
abi::Option fp16_option() { return {{2, 0, 1}}; }
abi::Option vtcm_option(uint32_t megabytes) { return {{3, 0, megabytes}}; }

// The runtime binds arguments by position, and copies nothing, so any difference would give wrong numbers.
bool lists_as_declared(abi::List<abi::Tensor> listed, const std::deque<AbiTensor>& tensors, Tensor::Kind kind) {
  const abi::Tensor* next = listed.begin();
  for (const AbiTensor& tensor : tensors) {
    if (tensor.source.kind != kind) continue;
    if (next == listed.end() || tensor.source.name != next->name || tensor.raw.type != next->type ||
        !std::ranges::equal(tensor.source.sizes, std::span(next->sizes, next->rank)))
      return false;
    if (const abi::Encoding& own = tensor.raw.encoding;
        own.form == abi::Encoding::whole &&
        (next->encoding.form != own.form || next->encoding.as_whole.scale != own.as_whole.scale ||
         next->encoding.as_whole.offset != own.as_whole.offset))
      return false;
    ++next;
  }
  return next == listed.end();
}

Tensor port(const abi::Tensor& listed, Tensor::Kind kind) {
  return {listed.name, kind, static_cast<Datatype>(listed.type), Ints(listed.sizes, listed.sizes + listed.rank)};
}

}  // namespace

std::string accept_release(std::string_view build_id, bool any_version) {
  std::vector<std::string_view> parts = split(build_id.substr(build_id.starts_with('v')), '.');
  parts.resize(std::min<size_t>(parts.size(), 3));
  const std::string release = join(parts, ".");
  int minor = 0;
  if (any_version || (parts.size() == 3 && parts[0] == "2" && parse_number(parts[1], minor) &&
                      minor >= oldest_release && minor <= newest_release))
    return release;
  throw Error("ptec has not been tested with QAIRT {}", release)
      .help("{}, or try this one with --qnn-any-version", tested_release);
}

Library::Library(Compiler::Options options)
    : options_(std::move(options)),
      htp_(negotiate<abi::Htp>(options_.libraries + '/' + host_files().htp, "QnnInterface_getProviders", 2)) {
  require(htp_->backend_id == 6, "{}/{} is not the HTP's library", options_.libraries, host_files().htp);
  const char* build_id = "";
  check_call(htp_->build_id(&build_id), "Qualcomm's library does not tell its version");
  version_ = accept_release(build_id, options_.any_version);
  check_call(htp_->create_log(record_log, abi::information, &log_), "Qualcomm's library cannot log");
  check_call(htp_->create_backend(log_, nullptr, &backend_), "Qualcomm's library cannot start");
  Settings settings;
  settings.add(soc_option(options_.soc.id));
  check_call(htp_->create_device(log_, settings.list(), &device_),
             fmt::format("QAIRT {} cannot compile for the SoC {}", version_, options_.soc.name));
}

void Library::validate(std::vector<Tensor> tensors, const std::vector<std::string>& data, Node node) {
  size_t largest = 0;
  for (const Tensor& tensor : tensors)
    if (tensor.kind == Tensor::constant) largest = std::max<size_t>(largest, data_size(tensor));
  const std::shared_ptr<std::byte> zeros = zeroed_pages(largest);
  std::deque<AbiTensor> operands;
  for (size_t i = 0; i < tensors.size(); ++i) {
    AbiTensor& operand = operands.emplace_back(std::move(tensors[i]));
    if (operand.source.kind == Tensor::constant)
      operand.point_at(data[i].empty() ? ByteSpan(zeros.get(), data_size(operand.source)) : bytes_of(data[i]));
  }
  const std::string type = node.type;
  const AbiNode op(type, std::move(node), operands, [](abi::Tensor&) {});
  check_call(htp_->validate(backend_, op.raw), fmt::format("QNN rejects {}", type));
}

void Library::begin_context(bool shares_weights) {
  Settings settings;
  if (shares_weights) settings.add(weight_sharing_option());
  check_call(htp_->create_context(backend_, device_, settings.list(), &context_), "QNN cannot make a context");
}

void Library::begin_graph(const std::string& name) {
  Settings settings;
  if (options_.fp16) settings.add(fp16_option());
  settings.add(optimization_option(options_.optimization));
  settings.add(vtcm_option(options_.soc.vtcm_mb));
  OpenGraph& graph = graphs_.emplace_back();
  graph.name = name;
  check_call(htp_->create_graph(context_, graph.name.c_str(), settings.list(), &graph.handle),
             fmt::format("QNN cannot make the graph {}", name));
}

void Library::add_tensor(Tensor tensor, ByteSpan data) {
  AbiTensor& added = graphs_.back().tensors.emplace_back(std::move(tensor));
  added.point_at(data);
  const abi::Status status = htp_->create_tensor(graphs_.back().handle, &added.raw);
  added.point_at({});  // The library has its copy.
  check_call(status, fmt::format("QNN rejects the tensor {}", added.source.name));
}

void Library::add_node(Node node) {
  OpenGraph& graph = graphs_.back();
  const std::string name = fmt::format("{}{}_{}", own_prefix, node.type, graph.nodes.size());
  const std::string failure = fmt::format("QNN rejects {}", node.type);
  const AbiNode& op = graph.nodes.emplace_back(name, std::move(node), graph.tensors, [&](abi::Tensor& list) {
    check_call(htp_->create_tensor(graph.handle, &list), failure);
  });
  check_call(htp_->add_node(graph.handle, op.raw), failure);
}

void Library::read_events(const uint64_t* ids, uint32_t count, Estimate& estimate) const {
  for (const uint64_t id : std::span(ids, count)) {
    abi::Event event;
    if (htp_->event(id, &event) != 0) continue;
    using enum abi::Event::Type;
    if (event.type == cycles) estimate.cycles = event.value;
    if (event.type == unmodelled_ops) estimate.unmodelled_ops = event.value;
    if (event.type == inputs_read || event.type == spills_read) estimate.read_bytes += event.value;
    if (event.type == outputs_written || event.type == spills_written) estimate.written_bytes += event.value;
    if (event.type == spills_written) estimate.spilled_bytes += event.value;
    if (htp_->events_under(id, &ids, &count) == 0) read_events(ids, count, estimate);
  }
}

Estimate Library::finalize() {
  abi::Handle profile = nullptr;
  check_call(htp_->create_profile(backend_, 1, &profile), "QNN cannot make a profile");
  const std::shared_ptr<void> owner(profile, htp_->free_profile);
  const Log log = check_call(htp_->finalize(graphs_.back().handle, profile, nullptr), "QNN cannot compile the graph");
  Estimate estimate;
  const uint64_t* ids = nullptr;
  uint32_t count = 0;
  if (htp_->events(profile, &ids, &count) == 0) read_events(ids, count, estimate);
  // The profile is empty for a chip without a model. The log has the traffic of any, from QAIRT 2.50 on.
  return estimate.cycles ? estimate : log.traffic;
}

Bytes Library::payload(int partition) {
  constexpr std::string_view failure = "QNN cannot save the context";
  uint64_t size = 0, written = 0;
  check_call(htp_->binary_size(context_, &size), failure);
  // Zeroed, so that no gap that the library leaves can differ between runs.
  const std::shared_ptr<std::byte> memory = zeroed_pages(payload_header_size + size);
  check_call(htp_->binary(context_, memory.get() + payload_header_size, size, &written), failure);
  const std::span payload(memory.get(), payload_header_size + written);
  read_back(Bytes(memory, payload.subspan(payload_header_size)));
  write_payload_header(payload, partition);
  return {memory, payload};
}

const abi::GraphInfo& Library::Contents::graph(const std::string& name) const {
  for (const abi::GraphInfo& each : info->graphs)
    if (each.version == 3 && each.name == name) return each;
  throw Error("QNN's binary lacks the graph {}", name);
}

Library::Contents Library::contents_of(const Bytes& binary, std::string_view failure) const {
  const auto* system =
      negotiate<abi::System>(options_.libraries + '/' + host_files().system, "QnnSystemInterface_getProviders", 1);
  abi::Handle reader = nullptr;
  check_call(system->create_reader(&reader), failure);
  const std::shared_ptr<void> owner(reader, system->free_reader);
  const abi::BinaryInfo* info = nullptr;
  check_call(system->read(reader, binary.data(), binary.size(), &info), failure);
  require(info && info->version == 3, "QNN describes its binary in a form that ptec does not know");
  return {owner, info};
}

void Library::read_back(const Bytes& binary) const {
  const Contents contents = contents_of(binary, "QNN cannot read its own binary");
  const abi::BinaryInfo* info = contents.info;
  require(info->soc_id == options_.soc.id, "QNN compiled for the SoC with id {}, not {}", info->soc_id,
          options_.soc.id);
  require(info->graphs.count == graphs_.size(), "QNN's binary has {}, not {}", counted(info->graphs.count, "graph"),
          graphs_.size());
  for (const OpenGraph& graph : graphs_) {
    const abi::GraphInfo& listed = contents.graph(graph.name);
    require(lists_as_declared(listed.inputs, graph.tensors, Tensor::input), "QNN changed the inputs of {}", graph.name);
    require(lists_as_declared(listed.outputs, graph.tensors, Tensor::output), "QNN changed the outputs of {}",
            graph.name);
  }
}

void Library::end_context() {
  if (context_) htp_->free_context(context_, nullptr);
  context_ = nullptr;
  graphs_.clear();
  take_log();
}

Graph Library::load(const Bytes& binary, const std::string& name) {
  const std::string failure = fmt::format("QAIRT {} cannot load its context binary", version_);
  LoadedGraph loaded{binary, contents_of(binary, failure)};
  loaded.info = &loaded.contents.graph(name);
  abi::Handle context = nullptr;
  check_call(htp_->load_context(backend_, device_, nullptr, binary.data(), binary.size(), &context, nullptr), failure);
  check_call(htp_->find_graph(context, name.c_str(), &loaded.handle), failure);
  Graph graph{name};
  for (const abi::Tensor& input : loaded.info->inputs) graph.tensors.push_back(port(input, Tensor::input));
  for (const abi::Tensor& output : loaded.info->outputs) graph.tensors.push_back(port(output, Tensor::output));
  loaded_.push_back(std::move(loaded));
  return graph;
}

std::vector<Bytes> Library::execute(size_t index, const std::vector<Bytes>& inputs) {
  const LoadedGraph& graph = loaded_.at(index);
  const auto pointed_at = [](abi::List<abi::Tensor> listed, const std::vector<Bytes>& data) {
    std::vector<abi::Tensor> tensors(listed.begin(), listed.end());
    for (size_t k = 0; k < tensors.size(); ++k) {
      tensors[k].memory = 0;
      tensors[k].data = data.at(k).data();
      tensors[k].data_size = data[k].size();
    }
    return tensors;
  };
  std::vector<Bytes> outputs;
  for (const abi::Tensor& output : graph.info->outputs) {
    const size_t size = data_size(port(output, Tensor::output));
    const std::shared_ptr<std::byte> memory = zeroed_pages(size);
    outputs.emplace_back(memory, ByteSpan(memory.get(), size));
  }
  std::vector<abi::Tensor> in = pointed_at(graph.info->inputs, inputs), out = pointed_at(graph.info->outputs, outputs);
  check_call(htp_->execute(graph.handle, in.data(), in.size(), out.data(), out.size(), nullptr, nullptr),
             "Qualcomm's emulator cannot run it");
  return outputs;
}

}  // namespace ptec::qnn
