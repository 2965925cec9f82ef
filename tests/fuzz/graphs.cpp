// The targets that give a graph, which is then simplified and, if it is small, run or lowered.
#include <algorithm>
#include <filesystem>

#include "backends/kernel.h"
#include "backends/verify_program.h"
#include "backends/xnnpack/read_back.h"
#include "backends/xnnpack/verify_payload.h"
#include "backends/xnnpack/xnnpack.h"
#include "compiler/lower.h"
#include "engine/executor.h"
#include "formats/pt2/json.h"
#include "formats/pt2/sympy.h"
#include "formats/pte/xnn.h"
#include "fuzz/targets.h"
#include "import/pte/program.h"
#include "import/symbols.h"
#include "ir/text.h"
#include "ops/control.h"
#include "passes/passes.h"
#include "quant/quantizer.h"
#include "quant/statistics_file.h"

namespace ptec::fuzz {
namespace {

// A model may well ask for more work than a fuzzer has time for.
constexpr int64_t most_elements = 1 << 12, most_nodes = 200;

Tensor small_numbers(DType dtype, const Ints& sizes) {
  require(std::ranges::all_of(sizes, [](int64_t n) { return n >= 0; }) && product(sizes) <= 16 * most_elements,
          "large");
  if (is_complex(dtype)) return small_numbers(DType::u8, {product(sizes) * byte_size(dtype)});
  Ints numbers(product(sizes));
  for (size_t k = 0; k < numbers.size(); ++k) numbers[k] = static_cast<int64_t>((k + 1) % 3);
  return Tensor::of(dtype, sizes, numbers);
}

bool is_small(const Graph& graph) {
  const auto small = [](Value x) {
    return std::ranges::all_of(x.type().largest(), [](int64_t n) { return n <= most_elements; }) &&
           product(x.type().largest()) <= most_elements;
  };
  return std::ssize(graph.nodes()) <= most_nodes && std::ranges::all_of(graph.inputs(), small) &&
         std::ranges::all_of(graph.nodes(), [&](const Node* node) {
           return std::ranges::all_of(node->outputs(), small) &&
                  std::ranges::all_of(node->op().bodies(), [](const Body& body) { return is_small(*body); });
         });
}

void simplify_and_run(Graph& graph) {
  verify(graph);
  optimize(graph);
  verify(graph);
  // A loop need never end.
  const auto loops = [](const Node* node) { return node->as<Loop>(); };
  bool ends = true;
  for_each_graph(graph, [&](const Graph& each) { ends &= std::ranges::none_of(each.nodes(), loops); });
  if (!ends || !is_small(graph)) return;
  Tensors inputs;
  for (const Value x : graph.inputs()) inputs.push_back(small_numbers(x.dtype(), x.type().largest()));
  Session session;
  ptec::bind(session, graph, inputs);
  Executor(graph, 1).run(inputs, session);
}

// Each weight is what the graph says that it is.
void make_up_weights(pt2::Program& program) {
  for (size_t k = 0; k < program.inputs.size(); ++k) {
    if (program.inputs[k].kind != pt2::InputSpec::Kind::weight) continue;
    pt2::Weight& weight = program.weights[program.inputs[k].name] = {.problem = "it is missing"};
    const auto* ref = program.graph.inputs[k].as<pt2::Ref>();
    const auto meta = ref ? program.graph.tensors.find(ref->name) : program.graph.tensors.end();
    if (meta == program.graph.tensors.end() || !meta->second.dtype) continue;
    StoredTensor tensor{*meta->second.dtype};
    for (const pt2::Expr& size : meta->second.sizes) tensor.sizes.push_back(size.integer);
    tensor.storage = storage_of(small_numbers(tensor.dtype, tensor.sizes).bytes());
    tensor.strides = contiguous_strides(tensor.sizes);
    validate(tensor);
    weight = {tensor};
  }
}

Graph& calibrated_graph() {
  static const Body graph = parse_graph(R"(graph(%x: f32[1,3,3,2]):
      %u = constant(value=f32[2,1,1,2] #1)
      %a = conv(%x, %u, stride=[1,1], dilation=[1,1], before=[0,0], after=[0,0], channels_last=true)
      %b = clamp(%a, min=0, max=inf)
      %v = constant(value=f32[8,2,2,2] #2)
      %c = conv(%b, %v, stride=[1,1], dilation=[1,1], before=[0,0], after=[0,0], channels_last=true)
      %d = reshape(%c, shape=[1,32])
      %w = constant(value=f32[2,32] #3)
      %e = linear(%d, %w)
      return %e)");
  return *graph;
}

}  // namespace

void import_export(const Bytes& json) {
  pt2::Program program;
  try {
    simdjson::dom::parser parser;
    program = pt2::read_description(pt2::parse_json(parser, json.text())).program;
  } catch (const simdjson::simdjson_error&) {
    return;
  }
  make_up_weights(program);
  Method method = import_program(program, {.bounds = {{"", 8}}});
  verify(*method.graph);
  if (!is_small(*method.graph)) return optimize(*method.graph);
  const CompileOptions options{.list_ops = false};
  ProgramBuilder builder;
  lower(method, "forward", options, Targets(options), builder);
  verify(builder.program,
         {[](const pte::KernelCall& call) { return kernel_signature(call.full_name()); }, check_xnnpack_call});
}

void import_pte(const Bytes& file) {
  const pte::Program program = pte::read(file);
  pte::kernels_of(program);
  const DelegateImporter refuse = [](const auto&, const auto&) -> Values { throw Error("no such backend"); };
  for (const pte::Method& method : program.methods) simplify_and_run(*import_method(program, method, {}, refuse).graph);
}

void import_payload(const Bytes& payload) {
  const xnn::Graph source = xnn::read(payload);
  pte::Program program;
  for (const xnn::Value& value : source.values)
    for (const std::optional<xnn::Data>& data : {value.constant, value.scales}) {
      if (!data || data->key.empty()) continue;
      // Bytes of 0x3c are a small positive number in every float type.
      const Bytes bytes = Bytes::copy_of(bytes_of(std::string(std::min<uint64_t>(data->size, 1 << 16), 0x3c)));
      program.named[data->key] = static_cast<int>(program.blobs.size());
      program.blobs.push_back({bytes.size(), [held = bytes] { return Bytes(held); }, bytes.size()});
    }
  Graph graph;
  const auto read = [&](size_t k) {
    const xnn::Value& value = source.values[source.inputs[k]];
    using enum xnn::Datatype;
    const xnn::Datatype type = value.datatype;
    return graph.add_input({type == f16      ? DType::f16
                            : type == qint8  ? DType::i8
                            : type == quint8 ? DType::u8
                                             : DType::f32,
                            shape_of(value.dims)});
  };
  const DelegateArguments arguments{
      graph, source.inputs.size() + source.outputs.size(), source.inputs.size(),
      read,  [](size_t) { return Type{DType::i64}; },      [](uint32_t) { return Origin(); }};
  graph.set_outputs(xnnpack::read_back(program, {"", payload}, arguments));
  simplify_and_run(graph);
}

void parse_text(const Bytes& text) {
  const Body graph = parse_graph(text.text());
  print(*graph, true);
  simplify_and_run(*graph);
}

void work_out_size(const Bytes& text) {
  const std::optional<pt2::Expr> expr = pt2::parse_sympy(text.text());
  if (!expr) return;
  const auto symbol = [](const char* name) { return pt2::Expr{.kind = pt2::Expr::Kind::symbol, .name = name}; };
  Symbols symbols({.ranges = {{symbol("s0"), 2, 16}, {symbol("s1"), 3, {}}, {symbol("u0"), -5, 5}}}, {});
  const Size size = symbols.size(*expr);
  to_string(size);
  for (const int64_t wanted : {-3, 2, 7}) {
    Bindings at;
    for (const Atom* atom : size.symbols()) at[atom->text] = std::clamp(wanted, atom->lower, atom->upper);
    const int64_t value = std::max(size.evaluate(at), -Size::unbounded);
    ensure(value >= size.lower() && value <= size.upper(), "a size stays within its bounds");
  }
}

// The hash at the end is mended, as that of a crafted file would be.
void quantize_with(const Bytes& statistics) {
  std::string file(statistics.text());
  if (file.size() >= 8) {
    const uint64_t hash = hash_bytes(statistics.span().first(file.size() - 8));
    std::memcpy(&file[file.size() - 8], &hash, 8);
  }
  const SavedStatistics saved = SavedStatistics::read(Bytes::copy_of(bytes_of(file)), calibrated_graph());
  // With any other graph hash, the entries are matched: by the probe, or on one more flipped bit as in version 1.
  SavedStatistics either = saved;
  if (saved.weights_hash % 2 == 1) either.version = 1;
  const Statistics read = restore(either, {calibrated_graph()}, [&] { return saved.weights_hash; }).statistics;
  quantize(calibrated_graph(), {read}, nullptr, xnnpack::encoding_rules, {read.samples % 2 ? "int8" : "8da4w"});
}

Bytes recorded_statistics() {
  const Samples samples{1, [](size_t) { return Tensors{small_numbers(DType::f32, {1, 3, 3, 2})}; }};
  OutputFile file(os::text_of(std::filesystem::temp_directory_path() / "statistics"));
  SavedStatistics saved{.graph_hash = graph_hash(calibrated_graph()),
                        .statistics = calibrate(calibrated_graph(), samples, {true, true})};
  saved.fingerprints = take_fingerprints({calibrated_graph()}, samples.load(0), saved.statistics);
  saved.write(file);
  return Bytes::copy_of(file.contents().span());
}

}  // namespace ptec::fuzz
