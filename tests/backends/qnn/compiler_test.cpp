// Against Qualcomm's own libraries, which `make test` installs.
#include "backends/qnn/compiler.h"

#include <regex>

#include "backends/qnn/host.h"
#include "backends/qnn/library.h"
#include "backends/qnn/socs.h"
#include "graph_testing.h"

namespace ptec::qnn {
namespace {

using testing::HasSubstr;

const bool on_windows = os::conventions.family == os::Family::windows;

Compiler::Options options_for(const std::string& soc, bool fp16 = false) {
  return {.libraries = find_libraries(""), .soc = find_soc(soc), .fp16 = fp16};
}

// Seeded values from -7 to 7.
std::function<Bytes()> noise(size_t size) {
  return [size] {
    std::string data(size, 0);
    for (size_t i = 0; i < size; ++i) data[i] = static_cast<char>(mix_hash(mix_hash(1, i), 2) % 15 - 7);
    return Bytes::copy_of(bytes_of(data));
  };
}

// A 1 x 1 convolution. Its output stands before its input, and its filter is tensor 2.
Graph convolution(const std::string& name = "forward", int64_t side = 8, int64_t channels = 64,
                  Datatype type = Datatype::uq8) {
  const Quantization whole{{0.05f}, {-128}};
  const Quantization per_channel{std::vector(channels, 0.01f), std::vector<int32_t>(channels), 3};
  return {name,
          {{"output_0", Tensor::output, type, {1, side, side, channels}, whole},
           {"input_0_x", Tensor::input, type, {1, side, side, channels}, whole},
           {"", Tensor::constant, Datatype::q8, {1, 1, channels, channels}, per_channel, noise(channels * channels)}},
          {{"Conv2d",
            {1, 2},
            {0},
            {{"stride", Parameter::List{{2}, {1, 1}}},
             {"pad_amount", Parameter::List{{2, 2}, {0, 0, 0, 0}}},
             {"group", uint32_t{1}}}}}};
}

Graph unary(const std::string& type, const Ints& in, const Ints& out) {
  return {"forward",
          {{"input_0_x", Tensor::input, Datatype::f32, in}, {"output_0", Tensor::output, Datatype::f32, out}},
          {{type, {0}, {1}}}};
}

std::string verdict(Compiler& compiler, const Graph& graph) {
  return compiler.validate(graph.tensors, graph.nodes[0]).value_or("accepted");
}

TEST(QnnCompiler, ValidatesAndBuilds) {
  Compiler compiler(options_for("SA8255"));
  // GoogleTest's own patterns have no brackets on Windows.
  EXPECT_TRUE(std::regex_match(compiler.version(), std::regex(R"(2\.[0-9]+\.[0-9]+)"))) << compiler.version();
  EXPECT_EQ(verdict(compiler, convolution()), "accepted");
  const Context context = compiler.build({convolution()});
  ASSERT_EQ(context.failure, "");
  EXPECT_THAT(context.payload.text(), HasSubstr("input_0_x"));
  if (!on_windows) {  // That build of the library counts none.
    EXPECT_GT(context.estimates.at(0).cycles, 0);
  }
  EXPECT_GE(context.estimates[0].read_bytes, 8 * 8 * 64 + 64 * 64);
  EXPECT_GE(context.estimates[0].written_bytes, 8 * 8 * 64);
  EXPECT_GT(context.seconds, 0);
}

TEST(QnnCompiler, KnowsTheTrafficOfAPhoneButNotItsCycles) {
  Compiler compiler(options_for("SM8650"));
  if (compiler.version() < "2.50") GTEST_SKIP() << "this release does not log its traffic";
  const Context context = compiler.build({convolution("forward", 32)});
  ASSERT_EQ(context.failure, "");
  EXPECT_EQ(context.estimates.at(0).cycles, 0);
  EXPECT_GE(context.estimates[0].read_bytes, 32 * 32 * 64 + 64 * 64);
  EXPECT_GE(context.estimates[0].written_bytes, 32 * 32 * 64);
}

TEST(QnnCompiler, SaysWhyItRejects) {
  Compiler compiler(options_for("SM8650", true));
  EXPECT_EQ(verdict(compiler, unary("Relu", {2, 3}, {2, 3})), "accepted");
  EXPECT_EQ(verdict(compiler, unary("Relu", {2, 3}, {2, 4})),
            "QNN rejects Relu: Tensor 0 and 0 have mismatching dimension at index 1. 3 != 4");
  EXPECT_EQ(verdict(compiler, unary("Nonsense", {2}, {2})), "QNN rejects Nonsense: it has no such op");
  EXPECT_EQ(verdict(compiler, unary("Relu", {2, 1, 1, 1, 1, 3}, {2, 1, 1, 1, 1, 3})),
            "QNN rejects Relu: a tensor has incorrect Rank 6");
  Graph mixed = convolution();
  mixed.tensors[0].type = Datatype::i32;
  mixed.tensors[0].quantization = {};
  EXPECT_THAT(verdict(compiler, mixed), HasSubstr("unsupported datatypes; given in[0]:UFIXED_POINT_8 in[1]:"));
  EXPECT_THAT(verdict(compiler, unary("Relu", {1 << 20, 1 << 20}, {1})), HasSubstr("under 4 GB"));
  EXPECT_THAT(compiler.build({unary("Nonsense", {2}, {2})}).failure, HasSubstr("could not create op"));
  EXPECT_EQ(compiler.build({unary("Relu", {2}, {2})}).failure, "");
}

TEST(QnnCompiler, ValidatesWithoutLargeConstantsAndAsksOnce) {
  Compiler compiler(options_for("SM8650"));
  Graph graph = convolution();
  graph.tensors[2].load = []() -> Bytes { throw Error("loaded"); };
  EXPECT_EQ(verdict(compiler, graph), "accepted");
  graph.tensors[1].name = "another";
  EXPECT_EQ(verdict(compiler, graph), "accepted");
}

TEST(QnnCompiler, OutlivesACrashAndAConstantThatCannotBeLoaded) {
  Compiler compiler(options_for("SM8650", true));
  EXPECT_THAT(compiler.build({unary("Relu", {0, 2}, {0, 2})}).failure,
              HasSubstr(on_windows ? "crashed (exception" : "crashed (signal"));
  Graph graph = convolution();
  EXPECT_EQ(verdict(compiler, graph), "accepted");
  graph.tensors[2].load = []() -> Bytes { throw Error("no data"); };
  EXPECT_EQ(refusal_of([&] { compiler.build({graph}); }), "no data");
  EXPECT_EQ(compiler.build({convolution()}).failure, "");
}

TEST(QnnCompiler, GivesTheSameBytesTwice) {
  const auto hashes = [](const Graph& graph) {
    Compiler compiler(options_for("SM8650"));
    const Context first = compiler.build({graph}), second = compiler.build({graph});
    EXPECT_EQ(first.failure + second.failure, "");
    return std::pair(hash_bytes(first.payload.span()), hash_bytes(second.payload.span()));
  };
  EXPECT_EQ(hashes(convolution()), hashes(convolution()));
}

TEST(QnnCompiler, GraphsShareTheirWeights) {
  constexpr int64_t channels = 1024;
  const Context context =
      Compiler(options_for("SM8650")).build({convolution("small", 4, channels), convolution("large", 8, channels)});
  ASSERT_EQ(context.failure, "");
  EXPECT_EQ(context.estimates.size(), 2);
  EXPECT_GT(context.payload.size(), channels * channels);
  EXPECT_LT(context.payload.size(), channels * channels * 3 / 2);
}

TEST(QnnCompiler, TakesFourBitsAndBlocks) {
  constexpr int64_t channels = 512;
  Compiler compiler(options_for("SM8650"));
  Graph graph = convolution("forward", 4, channels, Datatype::uq16);
  const auto size = [&] {
    EXPECT_EQ(verdict(compiler, graph), "accepted");
    const Context context = compiler.build({graph});
    EXPECT_EQ(context.failure, "");
    return context.payload.size();
  };
  const size_t eight_bits = size();
  Quantization& filter = graph.tensors[2].quantization;
  filter.bits = 4;
  EXPECT_LT(size(), eight_bits - channels * channels / 4);
  for (int i = 0; i < channels * channels / 32; ++i) filter.multipliers.push_back(1 + i % 16);
  EXPECT_LT(size(), eight_bits - channels * channels / 4);
  filter = {.scales = {0.01f}, .offsets = {0}, .bits = 4};
  EXPECT_GT(size(), channels * channels / 2);
}

TEST(QnnCompiler, RefusesAtTheFirstCallIfItCannotStart) {
  Compiler missing({.libraries = "/nonexistent", .soc = find_soc("SM8650")});
  for (int call = 0; call < 2; ++call)
    EXPECT_THAT(refusal_of([&] { missing.version(); }),
                HasSubstr(std::string("cannot load /nonexistent/") + host_files().htp));
  Compiler unknown(options_for("id=4000,arch=75,vtcm=8"));
  EXPECT_THAT(refusal_of([&] { unknown.build({convolution()}); }), HasSubstr("cannot compile for the SoC id=4000"));
}

TEST(QnnCompiler, AcceptsTestedReleasesUnlessToldOtherwise) {
  EXPECT_EQ(accept_release("v2.47.0.260601", false), "2.47.0");
  EXPECT_EQ(accept_release("v2.51.40.1", false), "2.51.40");
  for (const char* id : {"v2.46.0.1", "v2.52.0.1", "v3.48.0.1", "nightly", ""})
    EXPECT_THAT(refusal_of([&] { accept_release(id, false); }), HasSubstr("--qnn-any-version")) << id;
  EXPECT_EQ(accept_release("v2.52.0.1", true), "2.52.0");
}

}  // namespace
}  // namespace ptec::qnn
