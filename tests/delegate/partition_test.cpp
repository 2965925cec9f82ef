#include <gmock/gmock.h>
#include <schemas/engine_graph_generated.h>

#include <thread>

#include "backends/ptec/write_payload.h"
#include "base/file.h"
#include "delegate/held_arguments.h"
#include "engine/engine_testing.h"
#include "fuzz/targets.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/index.h"
#include "ops/matmul.h"

namespace ptec::delegate {
namespace {

using engine_testing::random_inputs;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* layers_with_a_cache = R"(symbol n in [1, 6]
  graph(%x: f32[n,8], %at: i64[n], %cache: f32[6,4]):
    %w = constant(value=f32[4,8] #1)
    %a = linear(%x, %w)
    %b = unary(%a, fn=gelu)
    %c = put(%cache, %at, %b, axis=0)
    %d = slice(%b, axis=0, start=0, length=div(n+1,2), step=2)
    %e = reshape(%d, shape=[4*div(n+1,2)])
    return %c, %e, %x, %e)";

// Payloads of one program, whose named data stays in memory, as that of a mapped file does.
class Partitions : public testing::Test {
 protected:
  Bytes write(const Graph& graph) { return write_payload(graph, builder).delegate.payload; }

  LoadedPartition load(const Bytes& payload, const void* program) {
    return {
        Payload(payload), {program, nullptr}, [this](const std::string& key) -> LoadData {
          return [this, key] {
            ++loads;
            return mapped.try_emplace(key, builder.program.blobs[builder.program.named.at(key)].load()).first->second;
          };
        }};
  }
  LoadedPartition load(const Graph& graph) { return load(write(graph), this); }

  static Tensors run(LoadedPartition& partition, const Graph& graph, const Tensors& inputs, const Ints& sizes = {}) {
    HeldArguments arguments(inputs, sizes, types_of(graph.outputs()));
    partition.run(arguments, 2);
    return {arguments.tensors.end() - std::ssize(graph.outputs()), arguments.tensors.end()};
  }

  static void expect_as_reference(const Tensors& actual, const Graph& graph, const Tensors& inputs,
                                  const Bindings& sizes = {}) {
    Session session{.sizes = sizes};
    const Tensors expected = interpret(graph, inputs, session);
    for (size_t k = 0; k < expected.size(); ++k) {
      ASSERT_EQ(actual[k].sizes(), expected[k].sizes());
      EXPECT_THAT(actual[k].values<double>(),
                  testing::Pointwise(testing::DoubleNear(1e-5), expected[k].values<double>()));
    }
  }

  static Tensors cache_inputs(int64_t rows, int64_t first_position = 0) {
    return {engine_testing::random_weight({rows, 8}, 1).load(),
            Tensor::of(DType::i64, {rows}, range(first_position, first_position + rows)),
            engine_testing::random_weight({6, 4}, 1).load()};
  }

  ProgramBuilder builder;
  std::map<std::string, Bytes> mapped;
  int loads = 0;
};

TEST_F(Partitions, RunAtEachSize) {
  const Body graph = parse_graph(layers_with_a_cache);
  LoadedPartition partition = load(*graph);
  for (const int64_t rows : {1, 6, 3})
    expect_as_reference(run(partition, *graph, cache_inputs(rows), {rows}), *graph, cache_inputs(rows), {{"n", rows}});
}

TEST_F(Partitions, UpdateACacheInPlaceUnlessAPositionIsRefused) {
  const Body graph = parse_graph(layers_with_a_cache);
  LoadedPartition partition = load(*graph);
  const auto call = [&](const Tensors& inputs) {
    HeldArguments arguments(inputs, {2}, types_of(graph->outputs()));
    arguments.tensors[4] = inputs[2];
    partition.run(arguments, 1);
  };
  const Tensors good = cache_inputs(2, 4), bad = cache_inputs(2, 5);
  call(good);
  EXPECT_EQ(good[2].values<float>(), run(partition, *graph, cache_inputs(2, 4), {2})[0].values<float>());
  EXPECT_THAT([&] { call(bad); }, ThrowsMessage<Error>(HasSubstr("the index 6 is out of range")));
  EXPECT_EQ(bad[2].values<float>(), cache_inputs(2)[2].values<float>());
}

TEST_F(Partitions, RefuseArgumentsThatDoNotFit) {
  const Body graph = parse_graph(layers_with_a_cache);
  LoadedPartition partition = load(*graph);
  const auto refusal = [&](const Tensors& inputs, const Ints& sizes, const char* words) {
    EXPECT_THAT([&] { run(partition, *graph, inputs, sizes); }, ThrowsMessage<Error>(HasSubstr(words)));
  };
  refusal(cache_inputs(7), {7}, "a size is 7, but the program takes 1 to 6");
  refusal(cache_inputs(2), {3}, "argument 0 is f32[2, 8], but should be f32[3, 8]");
  refusal(cache_inputs(2), {}, "it is called with 7 arguments, but takes 8");
  Tensors halves = cache_inputs(2);
  halves[0] = halves[0].cast(DType::f16);
  refusal(halves, {2}, "argument 0 is f16[2, 8]");
}

TEST_F(Partitions, RefuseOpsThatHaveNoFastStep) {
  EXPECT_THAT([&] { load(*engine_testing::one_op("f64[4]", "unary", "fn=exp")); },
              ThrowsMessage<Error>(HasSubstr("no kernel for this unary")));
  EXPECT_THAT([&] { load(*engine_testing::one_op("f32[4]", "cumsum")); },
              ThrowsMessage<Error>(HasSubstr("no op called cumsum")));
}

TEST_F(Partitions, RefuseALaterVersion) {
  flatbuffers::FlatBufferBuilder out;
  fb::engine::FinishGraphBuffer(out, fb::engine::CreateGraph(out, payload_version + 1));
  const Bytes later = Bytes::copy_of(std::as_bytes(std::span(out.GetBufferPointer(), out.GetSize())));
  EXPECT_THAT([&] { Payload{later}; }, ThrowsMessage<Error>(HasSubstr("has version 2, and this reads version 1")));
}

TEST_F(Partitions, KeepQuantizedWeightsNarrow) {
  for (const int bits : {8, 4}) {
    Graph graph;
    const Value x = graph.add_input({DType::f32, {3, 64}});
    graph.set_outputs({add_op(Linear{}, {x, engine_testing::weight(graph, {128, 64}, bits, 32)})});
    const size_t earlier = builder.program.blobs.size();
    LoadedPartition partition = load(graph);
    expect_as_reference(run(partition, graph, random_inputs(graph)), graph, random_inputs(graph));
    EXPECT_EQ(builder.program.blobs.back().size, 128 * 64 * bits / 8);
    EXPECT_EQ(builder.program.blobs.size(), earlier + 2);
  }
}

TEST_F(Partitions, OfOneProgramPackAWeightOnce) {
  const Body first = parse_graph(
                 "graph(%x: f32[1,64]):\n %w = constant(value=f32[128,64] #1)\n %y = linear(%x, %w)\n return %y"),
             second = parse_graph(
                 "graph(%x: f32[9,64]):\n %w = constant(value=f32[128,64] #1)\n %y = linear(%x, %w)\n return %y");
  std::unique_ptr<LoadedPartition> one(new LoadedPartition(load(*first)));
  LoadedPartition other = load(*second);
  EXPECT_EQ(loads, 1);
  one.reset();
  expect_as_reference(run(other, *second, random_inputs(*second)), *second, random_inputs(*second));
  load(write(*first), &other);
  EXPECT_EQ(loads, 2);
}

TEST_F(Partitions, ReadATableWhereItLies) {
  Graph graph;
  const Value rows = graph.add_input({DType::i64, {1}});
  graph.set_outputs({take(engine_testing::weight(graph, {512, 16}), 0, rows)});
  LoadedPartition partition = load(graph);
  Tensor(DType::f32, {512, 16}, mapped.begin()->second).data<float>()[0] = 42;
  EXPECT_EQ(run(partition, graph, {Tensor::of(DType::i64, {1}, Ints{0})})[0].data<float>()[0], 42);
}

TEST_F(Partitions, RunSideBySide) {
  const Body graph = parse_graph(layers_with_a_cache);
  LoadedPartition first = load(*graph), second = load(*graph);
  const auto repeat = [&](LoadedPartition& partition, int64_t rows) {
    for (int k = 0; k < 50; ++k)
      expect_as_reference(run(partition, *graph, cache_inputs(rows), {rows}), *graph, cache_inputs(rows),
                          {{"n", rows}});
  };
  std::thread other([&] { repeat(first, 6); });
  repeat(second, 2);
  other.join();
}

TEST_F(Partitions, RefuseViewsWhoseSizesWouldOverflow) {
  const Body graph = parse_graph(R"(symbol n in [1, 46000]
    graph(%q: f32[1,4], %k: f32[1,4], %x: f32[n]):
      %many = expand(%k, shape=[n*n*n*n,4])
      %y = attention(%q, %many, %many)
      return %y)");
  EXPECT_THAT([&] { load(*graph); }, ThrowsMessage<Error>(HasSubstr("too large")));
}

TEST_F(Partitions, RefuseAMaskForMoreQueriesThanThereAre) {
  const Body graph = parse_graph(R"(symbol n in [2, 40]
    graph(%q: f32[n,4], %k: f32[3,4], %mask: bool[40,3]):
      %y = attention(%q, %k, %k, %mask)
      return %y)");
  LoadedPartition partition = load(*graph);
  Tensors inputs = random_inputs(*graph);
  inputs[0] = engine_testing::random_weight({2, 4}, 1).load();
  EXPECT_THAT([&] { run(partition, *graph, inputs, {2}); }, ThrowsMessage<Error>(HasSubstr("2 and 40 do not match")));
}

TEST_F(Partitions, MayHaveNodesThatNothingReads) {
  const Body graph = parse_graph(R"(graph(%x: f32[2,32]):
      %unread = round_dynamic(%x)
      %y = unary(%x, fn=neg)
      return %y)");
  LoadedPartition partition = load(*graph);
  expect_as_reference(run(partition, *graph, random_inputs(*graph)), *graph, random_inputs(*graph));
}

TEST_F(Partitions, SurviveAChangeToAnyByte) {
  const Body quantized = parse_graph(R"(graph(%x: i8[1,3,3,8]{-128..127 scale 0.5 zero 3}):
      %y = dequantize(%x)
      return %y)");
  const Window window{.stride = {1, 1}, .dilation = {1, 1}, .before = {1, 1}, .after = {0, 0}, .channels_last = true};
  const Value pixels =
      add_op(Conv{window}, {quantized->outputs()[0], engine_testing::weight(*quantized, {32, 3, 3, 8}, 8)});
  const Value rows = add_op(RoundDynamic{}, {pixels});
  const Value keys = add_op(Linear{}, {rows, engine_testing::weight(*quantized, {4, 32}, 4, 32)});
  quantized->set_outputs({add_op(Attention{}, {keys, keys, keys})});
  const fuzz::Target target{.parse = fuzz::run_partition};
  for (const Body& graph : {parse_graph(layers_with_a_cache), quantized}) {
    const Bytes payload = write(*graph);
    for (size_t at = 0; at < payload.size(); ++at) {
      std::string changed(payload.text());
      changed[at] = static_cast<char>(changed[at] ^ (at % 4 == 0 ? 1 : 1 + mix_hash(at, 1) % 255));
      ASSERT_NO_THROW(target(bytes_of(changed))) << at;
    }
  }
}

// Stored programs name their ops' attributes and choices, and leave out those that were added later. So none of this
// may change or go, and a new attribute's default has to mean what its absence did.
TEST(PayloadOps, KeepTheirNames) {
  struct Choices final : Fields {
    void pick(const char*, int&, int count, std::string_view (*label)(int)) override {
      for (int k = 0; k < count; ++k) text += fmt::format(" {}", label(k));
    }
    std::string text;
  };
  std::string listing;
  for (const auto& [name, info] : op_registry()) {
    const Op op(*info, nullptr);
    if (!fits_payload(op)) continue;
    Choices choices;
    op.fields(choices);
    listing += to_string(op) + choices.text + '\n';
  }
  EXPECT_EQ(listing, map_file(PTEC_FIXTURES "/released/payload_1/ops.txt").text());
}

}  // namespace
}  // namespace ptec::delegate
