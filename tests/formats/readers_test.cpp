// The readers of .pt2 and .npz files, and what they are built on. tests/fixtures/make_readers.py makes the files.
#include <gmock/gmock.h>

#include <cmath>

#include "base/file.h"
#include "formats/pt2/origin.h"
#include "formats/pt2/sympy.h"
#include "formats/samples/npz.h"
#include "formats/torch_save.h"

namespace ptec {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using Floats = std::vector<float>;

Bytes fixture(const std::string& name) { return map_file(PTEC_FIXTURES "/readers/" + name); }
Bytes bytes(std::string_view text) { return Bytes::copy_of(bytes_of(text)); }

Floats floats(const StoredTensor& tensor) {
  const Bytes data = tensor.storage->load();
  Floats values;
  for (size_t at = 0; at < data.size(); at += 4) values.push_back(data.read<float>(at));
  return values;
}

template <class Action>
std::string refusal(Action action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_NE(error.remedy, "") << error.message;
    return error.message;
  }
  return "";
}

std::string show(const pt2::Expr& expr) {
  if (expr.kind == pt2::Expr::Kind::integer) return std::to_string(expr.integer);
  if (expr.kind == pt2::Expr::Kind::real) return fmt::format("{}", expr.real);
  std::vector<std::string> args;
  for (const pt2::Expr& arg : expr.args) args.push_back(show(arg));
  return args.empty() ? expr.name : expr.name + "(" + join(args) + ")";
}

TEST(Pt2, EveryLayoutGivesTheSameProgram) {
  for (const char* name : {"model.pt2", "rezipped.pt2", "pickled.pt2"}) {
    SCOPED_TRACE(name);
    const pt2::Program program = pt2::read(fixture(name));
    const StoredTensor &weight = program.weights.at("weight").tensor.value(),
                       &turned = program.weights.at("turned").tensor.value();
    EXPECT_EQ(floats(weight), (Floats{0, 1, 2, 3, 4, 5}));
    EXPECT_EQ(turned.storage, weight.storage);
    EXPECT_EQ(turned.strides, (Ints{1, 3}));
    EXPECT_EQ(floats(program.weights.at("nothing").tensor.value()), Floats());
    const pt2::Node& clamp = program.graph.nodes.back();
    EXPECT_EQ(clamp.target, "aten.clamp.default");
    EXPECT_EQ(std::get<double>(clamp.inputs.at(1).second), -INFINITY);
    EXPECT_THAT(clamp.source, testing::StartsWith("make_readers.py:"));
    EXPECT_EQ(program.ranges.at(0).max, 8);
    std::vector<Ints> examples;
    for (const StoredTensor& example : program.example_inputs) examples.push_back(example.sizes);
    EXPECT_EQ(examples, (std::vector<Ints>{{4, 2}, {1}, {2}, {3}}));
  }
}

TEST(Pt2, DamageIsRefusedOrHarmless) {
  const std::string whole(fixture("model.pt2").text());
  for (size_t at = 0; at < whole.size(); at += 13) {
    EXPECT_NE(refusal([&] { pt2::read(bytes(whole.substr(0, at))); }), "") << at;
    std::string damaged = whole;
    damaged[at] ^= 0x55;
    refusal([&] {
      const pt2::Weight weight = pt2::read(bytes(damaged)).weights.at("weight");
      EXPECT_TRUE(weight.tensor ? floats(*weight.tensor) == (Floats{0, 1, 2, 3, 4, 5}) : !weight.problem.empty()) << at;
    });
  }
}

TEST(Pt2, WeightsAreCheckedWhenLoaded) {
  std::string file(fixture("model.pt2").text());
  file.at(file.find("\0\0\x80\x40\0\0\xa0\x40"s)) = 1;  // The floats 4 and 5.
  const pt2::Program program = pt2::read(bytes(file));
  EXPECT_THAT(refusal([&] { floats(program.weights.at("weight").tensor.value()); }), HasSubstr("checksum"));
}

TEST(Pt2, NamesAWrongFile) {
  const std::pair<Bytes, const char*> cases[] = {
      {{}, "empty"},
      {bytes("version https://git-lfs.github.com/spec/v1"), "Git LFS"},
      {bytes("\n<!DOCTYPE html>"), "web page"},
      {bytes("\x08\x09\x12\x07pytorch"), "ONNX"},
      {bytes("GGUF"), "GGUF"},
      {bytes("\2\0\0\0\0\0\0\0{}"s), "safetensors"},
      {bytes("\x1c\0\0\0ET12"s), "ExecuTorch"},
      {fixture("subclass_without_crc.pt"), "state_dict"},
      {fixture("arrays.npz"), "NumPy"},
  };
  for (const auto& wrong : cases) EXPECT_THAT(refusal([&] { pt2::read(wrong.first); }), HasSubstr(wrong.second));
  const std::string path = testing::TempDir() + "ptec_wrong_file.zip";
  zip::write(path, {{"m/data.pkl"}, {"m/constants.pkl"}});
  EXPECT_THAT(refusal([&] { pt2::read(map_file(path)); }), HasSubstr("TorchScript"));
  zip::write(path, {{"m/archive_format"}, {"m/data/aotinductor/model/model.so"}});
  EXPECT_THAT(refusal([&] { pt2::read(map_file(path)); }), HasSubstr("AOTInductor"));
}

TEST(Pt2, FindsWhereANodeCameFrom) {
  EXPECT_EQ(pt2::innermost_module("L__self__,,M;k,a.0.b,C"), "a.0.b");
  EXPECT_EQ(pt2::innermost_module("k,getattr(L['s'].a, '0')._modules['b'],C"), "a.0.b");
  EXPECT_EQ(
      pt2::innermost_source("File \"/torch/net.py\", line 3, in f\n  File \"/lib/torch/nn/conv.py\", line 9, in f"),
      "net.py:3");
}

TEST(Sympy, ReadsBothSyntaxes) {
  const auto parsed = [](std::string_view text) { return show(pt2::parse_sympy(text).value()); };
  EXPECT_EQ(parsed("Mul(Integer(-1), Symbol('s2', integer=True), Float('-0.5', precision=53))"), "Mul(-1, s2, -0.5)");
  EXPECT_EQ(parsed("2*s0 - (s1//4) - 1"), "Add(Add(Mul(2, s0), Mul(-1, FloorDiv(s1, 4))), -1)");
  EXPECT_EQ(parsed("-s0**2 <= oo"), "LessThan(Mul(-1, Pow(s0, 2)), inf)");
  for (const std::string& bad : {""s, "s0 +"s, "Add(1"s, std::string(100000, '(')}) EXPECT_FALSE(pt2::parse_sympy(bad));
}

TEST(Pickle, SurvivesDepthCyclesAndNonsense) {
  const pickle::Pickle deep(bytes("N" + std::string(200000, '\x85') + "."));
  EXPECT_EQ(deep.root().items.size(), 1);
  const pickle::Pickle cycle(bytes("]q\1h\1a."));
  EXPECT_EQ(cycle.root().items.at(0), &cycle.root());
  for (const char* bad : {"", ".", "h\1.", "N(\x85.", "NNR.", "X\xff\xff\xff\xff", "cos"})
    EXPECT_THROW(pickle::Pickle{bytes(bad)}, Error) << bad;
}

TEST(TorchSave, ReadsASubclassSavedWithoutChecksums) {
  TorchSave saved{zip::Archive(fixture("subclass_without_crc.pt"))};
  EXPECT_FALSE(saved.tensor(saved.root()));
  const auto parts = saved.parts(saved.root());
  EXPECT_EQ(parts.at("qdata").dtype, DType::i8);
  EXPECT_EQ(parts.at("qdata").storage->load().size(), 16);
  EXPECT_EQ(parts.at("scale").sizes, (Ints{2, 2}));
}

TEST(Zip, UsesZip64ForManyEntries) {
  std::vector<zip::NewEntry> entries;
  while (entries.size() <= 0x10000) entries.push_back({std::to_string(entries.size()), "x"});
  const std::string path = testing::TempDir() + "ptec_many.zip";
  zip::write(path, entries);
  const zip::Archive archive(map_file(path));
  EXPECT_EQ(archive.read(archive.at("65536")).text(), "x");
}

TEST(Npz, ReadsEitherOrderAndEndianness) {
  const auto arrays = npz::read(fixture("arrays.npz"));
  EXPECT_EQ(arrays.at(0).first, "fortran");
  EXPECT_EQ(arrays.at(0).second.strides, (Ints{1, 2}));
  EXPECT_EQ(floats(arrays.at(0).second), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(floats(arrays.at(1).second), (Floats{0, 1, 2, 3, 4, 5}));
  EXPECT_THAT(refusal([] { npz::read(fixture("objects.npz")); }), HasSubstr("Python objects"));
}

TEST(Npz, ReadsWhatItWrites) {
  const Floats values{1, 2};
  const ByteSpan data = std::as_bytes(std::span(values));
  const std::string path = testing::TempDir() + "ptec_written.npz";
  npz::write(path, {{DType::f32, {2}, data}, {DType::c64, {}, data}, {DType::boolean, {0, 3}, {}}});
  const auto arrays = npz::read(map_file(path));
  EXPECT_EQ(floats(arrays.at(0).second), values);
  EXPECT_EQ(arrays.at(1).second.dtype, DType::c64);
  EXPECT_EQ(arrays.at(2).first, "arr_2");
  EXPECT_EQ(arrays.at(2).second.sizes, (Ints{0, 3}));
}

}  // namespace
}  // namespace ptec
