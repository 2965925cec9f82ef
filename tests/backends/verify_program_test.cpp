#include "backends/verify_program.h"

#include <gmock/gmock.h>

namespace ptec::pte {
namespace {

using testing::HasSubstr;

Tensor floats(int64_t count, std::optional<uint64_t> offset, int buffer = -1) {
  return {.sizes = {count}, .dim_order = {0}, .offset = offset, .buffer = buffer};
}
// Four floats from the one blob.
Tensor stored(std::optional<uint64_t> offset, int buffer = -1) {
  return {.sizes = {4}, .dim_order = {0}, .blob = 0, .offset = offset, .buffer = buffer};
}
// The overload doubles as the signature.
KernelCall call(const std::string& signature, const std::vector<int>& args) { return {"op", signature, args}; }
KernelCall map(int from, int to) { return call("TOR", {from, to, to}); }

// What is wrong with a method whose input is an extra value 0, four floats at offset 0 in buffer 0.
std::string fault(std::vector<Value> values, const std::vector<Instruction>& steps = {},
                  const std::vector<int>& outputs = {}) {
  values.insert(values.begin(), floats(4, 0, 0));
  const Method method{"f", values, {0}, outputs, steps, {{"Backend", Bytes::copy_of(bytes_of("x"))}}, 128};
  try {
    verify({.methods = {method}, .blobs = {{16, [] { return Bytes(); }}}},
           {.signature = [](const KernelCall& each) { return std::string_view(each.overload); }});
  } catch (const Bug& bug) {
    return bug.what();
  }
  return "";
}

TEST(VerifyProgram, ChecksValues) {
  EXPECT_THAT(fault({Tensor{.sizes = {1, 1}, .dim_order = {0, 0}}}), HasSubstr("value 1: its dim order"));
  EXPECT_THAT(fault({Tensor{.sizes = Ints(17, 1), .dim_order = range(0, 17)}}), HasSubstr("rank is 17"));
  EXPECT_THAT(fault({floats(1ll << 31, {})}), HasSubstr("32 bits"));
  EXPECT_THAT(fault({floats(4, 116)}), HasSubstr("outside the arena"));
  EXPECT_THAT(fault({floats(4, 18)}), HasSubstr("not aligned"));
  EXPECT_THAT(fault({Tensor{.blob = 0}}), HasSubstr("its blob has 16"));
  EXPECT_THAT(fault({Tensor{.blob = 1}}), HasSubstr("no blob 1"));
  EXPECT_THAT(fault({TensorList{{2}}, floats(4, 16)}), HasSubstr("comes before"));
  EXPECT_THAT(fault({IntList{{0}}}), HasSubstr("not an int"));
  EXPECT_THAT(fault({}, {}, {1}), HasSubstr("no value 1"));
}

TEST(VerifyProgram, ChecksArguments) {
  const std::vector<Value> values{Null{},
                                  int64_t{1},
                                  1.0,
                                  true,
                                  std::string("a"),
                                  IntList{{2}},
                                  std::vector{1.0},
                                  TensorList{{0}},
                                  OptionalTensorList{{-1, 0}}};
  const std::string kinds[] = {"Tt", "tifbszld", "IiSsN", "FfSsN", "BbSsN", "Zz", "Ll", "Dd", "A", "Q"};
  for (int i = 0; i < std::ssize(kinds); ++i)
    for (const char letter : std::string_view("TtIiFfBbSsZzLlDdAQN"))
      EXPECT_EQ(fault(values, {call({letter}, {i})}).empty(), kinds[i].find(letter) != std::string::npos)
          << letter << i;
  EXPECT_THAT(fault({}, {call("TT", {0})}), HasSubstr("instruction 0 (op.TT): it has 1 arguments"));
  EXPECT_THAT(fault({floats(4, 16)}, {call("TOR", {0, 1, 0})}), HasSubstr("return slot"));
  EXPECT_EQ(fault({floats(4, 16), floats(4, 32), TensorList{{1, 2}}}, {call("TOOR", {0, 1, 2, 3})}, {2}), "");
  EXPECT_EQ(fault({floats(4, 16), TensorList{{1}}, TensorList{{1}}}, {call("TOR", {0, 2, 3})}, {1}), "");
  EXPECT_THAT(fault({}, {DelegateCall{1}}), HasSubstr("no such delegate"));
  EXPECT_THAT(fault({true}, {DelegateCall{0, {1}}}), HasSubstr("not a tensor"));
  EXPECT_THAT(fault({true}, {JumpFalse{1, 2}}), HasSubstr("outside the method"));
  EXPECT_THAT(fault({}, {JumpFalse{0, 1}}), HasSubstr("not a bool"));
}

TEST(VerifyProgram, NothingIsReadBeforeItIsWritten) {
  EXPECT_THAT(fault({floats(4, 16)}, {}, {1}), HasSubstr("its outputs: value 1 is read before"));
  EXPECT_THAT(fault({floats(8, 0, 0)}, {}, {1}), HasSubstr("read before"));
  EXPECT_THAT(fault({int64_t{0}, IntList{{1}}}, {call("L", {2}), call("TN", {0, 1})}), HasSubstr("read before"));
  EXPECT_EQ(fault({int64_t{0}, IntList{{1}}}, {call("TN", {0, 1}), call("L", {2})}), "");
  EXPECT_EQ(fault({int64_t{0}}, {call("SN", {1, 1})}), "");
  EXPECT_EQ(fault({floats(0, 0)}, {}, {1}), "");
}

TEST(VerifyProgram, TellsAnAliasFromAClash) {
  EXPECT_EQ(fault({floats(4, 16, 1), floats(2, 24, 1), floats(2, 0)}, {map(0, 1), map(2, 3)}, {1, 3}), "");
  // The very same bytes and extent, before the first read.
  EXPECT_THAT(fault({floats(4, 16, 1), floats(4, 16, 2)}, {map(0, 1), map(0, 2)}, {1}), HasSubstr("hold value 2"));
  EXPECT_THAT(fault({floats(4, 16), floats(1, 20)}, {map(0, 1), map(0, 2)}, {1}), HasSubstr("hold value 2"));
  EXPECT_THAT(fault({floats(4, 16, 1), floats(1, 20, 1)}, {map(0, 1), map(0, 2)}, {1}), HasSubstr("inside one write"));
  EXPECT_THAT(fault({floats(2, 16, 1), floats(4, 16, 1)}, {map(0, 1), map(0, 2)}, {1}), HasSubstr("overwritten"));
  EXPECT_THAT(fault({floats(4, 12)}, {map(0, 1)}), HasSubstr("overlap"));
  EXPECT_THAT(fault({floats(4, 16), floats(4, 28)}, {DelegateCall{0, {0}, {1, 2}}}), HasSubstr("overlap"));
}

TEST(VerifyProgram, StateIsUpdatedInPlaceAndSharesWithNoOtherBuffer) {
  EXPECT_EQ(fault({stored(16, 1), floats(2, 16, 1)}, {call("T", {2}), call("MTR", {1, 0, 1}), map(0, 1)}, {1, 2}), "");
  EXPECT_THAT(fault({stored(16), floats(1, 28)}), HasSubstr("initial value"));
  EXPECT_THAT(fault({floats(8, 16, 1), floats(4, 20, 2), stored(32, 1)}), HasSubstr("values 2 and 3 overlap"));
  EXPECT_THAT(fault({stored({})}, {call("MTR", {1, 0, 1})}), HasSubstr("is a constant"));
  EXPECT_THAT(fault({stored(16, 1), floats(2, 16, 1)}, {call("MTR", {1, 2, 1})}), HasSubstr("overlap"));
}

TEST(VerifyProgram, AViewKeepsItsSourceAlive) {
  const std::vector<Value> values{floats(4, {}), floats(4, 0), stored({})};
  EXPECT_EQ(fault(values, {call("TV", {0, 1})}, {1}), "");
  EXPECT_THAT(fault(values, {}, {1}), HasSubstr("no memory"));
  EXPECT_THAT(fault(values, {call("TV", {0, 2})}), HasSubstr("memory of its own"));
  EXPECT_THAT(fault(values, {call("TV", {0, 1}), map(3, 2)}, {1}), HasSubstr("hold value 2"));
  EXPECT_THAT(fault(values, {call("TV", {0, 1}), map(1, 2)}), HasSubstr("overlap"));
}

TEST(VerifyProgram, TheHostLendsMemoryOnlyToAnOutputThatIsWritten) {
  EXPECT_EQ(fault({floats(4, {})}, {map(0, 1)}, {1}), "");
  EXPECT_THAT(fault({floats(4, {})}, {map(0, 1)}), HasSubstr("no memory"));
}

TEST(VerifyProgram, ALoopMustKeepWhatItsNextTripReads) {
  const std::vector<Instruction> loop{map(0, 1), map(1, 2), JumpFalse{3, 0}};
  EXPECT_EQ(fault({floats(4, 16), floats(4, 32), true}, loop, {2}), "");
  EXPECT_THAT(fault({floats(4, 16), floats(4, 0), true}, loop, {2}), HasSubstr("instruction 0 (op.TOR): value 0"));
}

TEST(VerifyProgram, ACustomOpWritesItsTrailingFreshTensors) {
  EXPECT_EQ(fault({floats(4, 16), floats(2, 0, 0)}, {call("", {2, 1, 1})}, {1}), "");
  EXPECT_THAT(fault({floats(4, 16)}, {call("", {1, 0})}), HasSubstr("read before"));
  EXPECT_THAT(fault({floats(4, 0)}, {call("", {0, 1, 1})}), HasSubstr("overlap"));
}

}  // namespace
}  // namespace ptec::pte
