#include "backends/qnn/emulator.h"

#include <future>

#include "backends/qnn/compiler.h"
#include "backends/qnn/socs.h"
#include "graph_testing.h"

namespace ptec::qnn {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

const CompileSpec sm8650{.soc_id = 57, .arch = 75, .vtcm_mb = 8, .fp16 = true};
const Type pair{DType::f32, {2}};

// Outputs a - b and a + b, under these names.
Graph arithmetic(const std::vector<std::string>& names, const std::string& method = "forward") {
  Graph graph{method, {}, {{"ElementWiseSubtract", {0, 1}, {2}}, {"ElementWiseAdd", {0, 1}, {3}}}};
  for (const std::string& name : names)
    graph.tensors.push_back({name, graph.tensors.size() < 2 ? Tensor::input : Tensor::output, Datatype::f32, {2}});
  return graph;
}
const std::vector<std::string> plain_names = {"input_0_a", "input_1_b", "output_0", "output_1"};

pte::Delegate compiled(const std::vector<Graph>& graphs, const CompileSpec& spec = sm8650) {
  Compiler compiler({.libraries = find_libraries(""), .soc = find_soc("SM8650"), .fp16 = true});
  return {.payload = compiler.build(graphs).payload,
          .specs = {{std::string(compile_spec_key), write_compile_spec(spec)}}};
}

// A delegate's call, whose input k is {k + 1, 10 (k + 1)} times a factor.
class Imported {
 public:
  explicit Imported(const pte::Delegate& delegate, int inputs = 2, Types outputs = {pair, pair},
                    const std::string& method = "forward", const std::string& libraries = "")
      : outputs_(std::move(outputs)) {
    for (int k = 0; k < inputs; ++k) graph_.add_input(pair);
    import_call(delegate, method, graph_, graph_.inputs(), outputs_, libraries);
  }
  std::vector<double> operator()(Session& session, double factor = 1) const {
    Tensors in;
    for (size_t k = 1; k <= graph_.inputs().size(); ++k)
      in.push_back(ptec::Tensor(DType::f32, {2}).assign<double>({factor * k, factor * k * 10}));
    std::vector<double> all;
    // The NPU works in fp16, and does not clear the lower bits as it widens a result.
    for (const ptec::Tensor& out : graph_.nodes()[0]->op().run({in, outputs_, session}))
      for (const double value : out.cast(DType::f16).values<double>()) all.push_back(value);
    return all;
  }
  std::vector<double> once() const {
    Session session;
    return (*this)(session);
  }
  std::string refusal() const {
    return refusal_of([&] { once(); });
  }

 private:
  ptec::Graph graph_;
  Types outputs_;
};

TEST(QnnEmulator, SortsInputsByNumberAndTakesOutputsAsListed) {
  const Graph graph = arithmetic({"input_10_a", "input_9_b", "output_z", "output_a"});
  EXPECT_THAT(Imported(compiled({graph})).once(), ElementsAre(1, 10, 3, 30));
}

TEST(QnnEmulator, TakesForeignNamesAsListed) {
  const Graph graph = arithmetic({"b", "a", "difference", "sum"});
  CompileSpec spec = sm8650;
  spec.foreign_names = true;
  EXPECT_THAT(Imported(compiled({graph}, spec)).once(), ElementsAre(-1, -10, 3, 30));
  EXPECT_THAT(Imported(compiled({graph})).refusal(), HasSubstr("its input b does not give a position"));
}

TEST(QnnEmulator, KeepsTheDelegatesBuffersApartForSessionsThatRunAtOnce) {
  const Imported call(compiled({arithmetic({"input_0_mutbuf_0_a", "input_1_b", "output_0", "output_mutbuf_0_a"})}), 1,
                      {pair});
  const auto count = [&](double step) {
    Session session;
    for (int k = 0; k < 20; ++k) EXPECT_THAT(call(session, step), ElementsAre((k - 1) * step, (k - 1) * step * 10));
  };
  auto other = std::async(std::launch::async, count, 2);
  count(1);
  other.get();
}

TEST(QnnEmulator, RefusesTensorsThatDoNotMatch) {
  const pte::Delegate delegate = compiled({arithmetic(plain_names)});
  EXPECT_THAT(Imported(delegate, 1).refusal(), HasSubstr("its graph has 2 inputs, but the program passes 1"));
  EXPECT_THAT(Imported(delegate, 2, {pair}).refusal(), HasSubstr("its graph has 2 outputs"));
  for (const Type& wrong : {pair.with(DType::i32), pair.with(DType::f16), pair.with(Shape{3})})
    EXPECT_THAT(Imported(delegate, 2, {pair, wrong}).refusal(), HasSubstr("output_1 is [2] of 32-bit floats"));
  EXPECT_THAT(Imported(delegate, 2, {pair, pair}, "decode").refusal(), HasSubstr("lacks the graph decode"));
}

TEST(QnnEmulator, RefusesWhatItCannotLoadOnlyWhenItRuns) {
  const pte::Delegate sound = compiled({arithmetic(plain_names)});
  const auto says = [](const char* text) { return AllOf(HasSubstr(text), HasSubstr("help: ")); };
  const Imported without_libraries(sound, 2, {pair, pair}, "forward", "/nonexistent");
  for (int call = 0; call < 2; ++call) EXPECT_THAT(without_libraries.refusal(), says("not in /nonexistent"));

  pte::Delegate damaged = sound;
  std::string half(sound.payload.text().substr(0, sound.payload.size() / 2));
  write_payload_header(std::as_writable_bytes(std::span(half)), 0);
  damaged.payload = Bytes::copy_of(bytes_of(half));
  EXPECT_THAT(Imported(damaged).refusal(), says("cannot load its context binary"));
  damaged.payload = sound.payload.slice(0, 100);
  EXPECT_THAT(Imported(damaged).refusal(), says("lacks its header"));
  damaged.specs[0].second = sound.specs[0].second.slice(0, 9);
  EXPECT_THAT(Imported(damaged).refusal(), says("qnn_compile_spec is damaged"));
  EXPECT_EQ(describe(damaged), "the qnn_compile_spec is damaged");

  CompileSpec spec = sm8650;
  spec.compiled_on_device = true;
  damaged.specs[0].second = write_compile_spec(spec);
  EXPECT_THAT(Imported(damaged).refusal(), says("without online_prepare"));
}

TEST(QnnEmulator, DescribesADelegateAndPassesOverOtherSpecs) {
  const CompileSpec spec{.soc_id = 69, .arch = 79, .performance_mode = 2, .shares_weights = true};
  EXPECT_EQ(describe({.specs = {{"other", {}}, {std::string(compile_spec_key), write_compile_spec(spec)}}}),
            "SM8750 (Hexagon v79), quantized, burst, shared weights");
}

}  // namespace
}  // namespace ptec::qnn
