#include <gtest/gtest.h>
#include <schemas/flat_tensor_generated.h>
#include <schemas/program_generated.h>

#include <atomic>
#include <cmath>

#include "formats/pte/layout.h"

namespace ptec::pte {
namespace {

namespace fp = fb::program;

Blob text_blob(const std::string& text) {
  return {text.size(), [text] { return Bytes::copy_of(bytes_of(text)); }};
}
Tensor bytes_tensor(const Ints& sizes, std::optional<int> blob, std::optional<uint64_t> offset = {}) {
  return {.dtype = DType::u8, .sizes = sizes, .dim_order = range(0, sizes.size()), .blob = blob, .offset = offset};
}

// Blob 1 has every use, under two shapes. Blob 2 has none, and cannot be loaded.
Program sample() {
  return {
      .methods = {{.name = "forward",
                   .values = {bytes_tensor({6}, 1), bytes_tensor({2, 3}, 1, 0), bytes_tensor({5}, 3, 16), -0.0},
                   .instructions = {KernelCall{"a", "out"}, KernelCall{"b", ""}, KernelCall{"a", "out"}},
                   .delegates = {{"Backend", Bytes::copy_of(bytes_of("payload"))}},
                   .arena_size = 32}},
      .blobs = {text_blob("filter"), text_blob("shared"), {100}, text_blob("start")},
      .named = {{"0.0", 0}, {"0.1", 1}},
  };
}

struct Files {
  Bytes program, weights;
};
Files save(const Program& program, bool separate = false) {
  const std::string path = fmt::format("{}ptec-{}.pt", testing::TempDir(), os::process_id());
  OutputFile file(path + "e"), weights(path + "d");
  const Written written = write(program, file, separate ? &weights : nullptr);
  file.commit();
  weights.commit();
  // Copies, as Windows keeps a file that is mapped.
  const Files files{Bytes::copy_of(map_file(path + "e").span()), Bytes::copy_of(map_file(path + "d").span())};
  for (const char* suffix : {"e", "d"}) os::remove_file((path + suffix).c_str());
  EXPECT_EQ(written.program_bytes, files.program.size());
  EXPECT_EQ(written.weights_bytes, files.weights.size());
  return files;
}

flatbuffers::Verifier verifier(const Bytes& file) {
  return {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
}
std::string_view segment(const Bytes& file, int base_field, const fb::DataSegment* range) {
  return file.slice(file.read<uint64_t>(base_field) + range->offset(), range->size()).text();
}
const fp::Tensor* tensor_at(const fp::Program* root, int index) {
  return root->execution_plan()->Get(0)->values()->Get(index)->val_as_Tensor();
}

TEST(PteWriter, MethodsShareAPayloadAndKeepTheirSpecs) {
  const Bytes payload = Bytes::copy_of(bytes_of("context"));
  const auto method = [&](const std::string& name) {
    return Method{.name = name, .delegates = {{"Backend", payload, {{"key", Bytes::copy_of(bytes_of(name))}}}}};
  };
  const Bytes file = save({.methods = {method("one"), method("other")}}).program;
  auto checker = verifier(file);
  ASSERT_TRUE(fp::VerifyProgramBuffer(checker));
  EXPECT_EQ(file.text().find("context"), file.text().rfind("context"));
  const fp::Program* root = fp::GetProgram(file.data());
  for (const fp::ExecutionPlan* plan : *root->execution_plan()) {
    const fp::BackendDelegate* delegate = plan->delegates()->Get(0);
    EXPECT_EQ(segment(file, 24, root->segments()->Get(delegate->processed()->index())), "context");
    ASSERT_EQ(delegate->compile_specs()->size(), 1);
    const fp::CompileSpec* spec = delegate->compile_specs()->Get(0);
    EXPECT_EQ(spec->key()->str(), "key");
    EXPECT_EQ(std::string(spec->value()->begin(), spec->value()->end()), plan->name()->str());
    EXPECT_EQ(reinterpret_cast<uintptr_t>(spec->value()->data()) % 16, 0);
  }
}

TEST(PteWriter, EveryUseFindsTheOneCopyOfItsBlob) {
  const Bytes file = save(sample()).program;
  auto checker = verifier(file);
  ASSERT_TRUE(fp::VerifyProgramBuffer(checker));
  EXPECT_EQ(file.slice(4, 8).text(), "ET12eh00");
  EXPECT_EQ(file.read<uint64_t>(24) + file.read<uint64_t>(32), file.size());
  EXPECT_EQ(file.text().find("shared"), file.text().rfind("shared"));
  const fp::Program* root = fp::GetProgram(file.data());
  const auto data = [&](uint32_t index) { return segment(file, 24, root->segments()->Get(index)); };
  const auto data_of = [&](const fp::SubsegmentOffsets* table, int value) {
    return data(table->segment_index()).substr(table->offsets()->Get(tensor_at(root, value)->data_buffer_idx()));
  };
  EXPECT_TRUE(data_of(root->constant_segment(), 0).starts_with("shared"));
  EXPECT_EQ(data_of(root->constant_segment(), 0).size(), 6 + 16);
  EXPECT_TRUE(data_of(root->mutable_data_segments()->Get(0), 1).starts_with("shared"));
  EXPECT_TRUE(data_of(root->mutable_data_segments()->Get(0), 2).starts_with("start"));
  ASSERT_EQ(root->named_data()->size(), 2);
  for (const fp::NamedData* entry : *root->named_data()) {
    EXPECT_TRUE(data(entry->segment_index()).starts_with(entry->key()->str() == "0.0" ? "filter" : "shared"));
    EXPECT_EQ(data(entry->segment_index()).size(), 6 + 16);
  }
  const fp::ExecutionPlan* plan = root->execution_plan()->Get(0);
  EXPECT_EQ(data(plan->delegates()->Get(0)->processed()->index()), "payload");
  EXPECT_EQ(plan->operators()->size(), 2);
  EXPECT_EQ(plan->non_const_buffer_sizes()->Get(1), 32 + 16);
  EXPECT_TRUE(std::signbit(plan->values()->Get(3)->val_as_Double()->double_val()));
  EXPECT_EQ(file.text(), save(sample()).program.text());
}

TEST(PteWriter, SeparateWeightsHaveAKeyForEachShape) {
  const auto [file, weights] = save(sample(), true);
  auto checker = verifier(weights);
  ASSERT_TRUE(fb::flat_tensor::VerifyFlatTensorBuffer(checker));
  EXPECT_EQ(weights.slice(4, 8).text(), "FT01FH01");
  EXPECT_EQ(file.text().find("shared"), std::string_view::npos);
  EXPECT_NE(file.text().find("start"), std::string_view::npos);
  EXPECT_EQ(weights.text().find("shared"), weights.text().rfind("shared"));
  const auto* index = fb::flat_tensor::GetFlatTensor(weights.data());
  std::map<std::string, std::string> found;
  for (const auto* entry : *index->named_data())
    found[entry->key()->str()] =
        fmt::format("{} {}", segment(weights, 32, index->segments()->Get(entry->segment_index())).substr(0, 6),
                    entry->tensor_layout() ? join(*entry->tensor_layout()->sizes()) : "raw");
  EXPECT_EQ(found, (decltype(found){{"0.0", "filter raw"}, {"0.1", "shared 6"}, {"0.1.1", "shared 2, 3"}}));
  EXPECT_EQ(tensor_at(fp::GetProgram(file.data()), 1)->extra_tensor_info()->fully_qualified_name()->str(), "0.1.1");
}

TEST(PteWriter, OffsetsPassFourGibibytes) {
  constexpr uint64_t far = 5ull << 30;
  const Program program{
      .methods = {{.values = {bytes_tensor({5, 1 << 30}, 0), bytes_tensor({1}, 1), bytes_tensor({1}, {}, far + 16)}}},
      .blobs = {{far}, {1}}};
  const Bytes head = write_heads(program, lay_out(program, false), false).program;
  const fp::Program* root = fp::GetProgram(head.data());
  EXPECT_EQ(head.read<uint64_t>(32), far + 1 + 16);
  EXPECT_EQ(root->constant_segment()->offsets()->Get(2), far);
  EXPECT_EQ(tensor_at(root, 2)->allocation_info()->memory_offset_high(), 1);
  EXPECT_EQ(tensor_at(root, 2)->allocation_info()->memory_offset_low(), (1 << 30) + 16);
}

TEST(PteWriter, LargeBlobsAreHeldOneAtATime) {
  const std::vector<std::byte> zeros(12 << 20);
  std::atomic<int> held = 0, loads = 0;
  const auto load = [&] {
    ++loads;
    EXPECT_EQ(++held, 1);
    return Bytes(std::shared_ptr<void>(nullptr, [&](void*) { --held; }), zeros);
  };
  Program program = sample();
  program.blobs = std::vector<Blob>(4, {zeros.size(), load});
  save(program);
  EXPECT_EQ(loads, 3);
}

TEST(PteWriter, ABlobThatFailsOrBreaksItsPromiseStopsTheWrite) {
  Program program = sample();
  program.blobs[3].size = 4;
  EXPECT_THROW(save(program), Bug);
  program.blobs[1].load = []() -> Bytes { throw Error("damaged"); };
  EXPECT_THROW(save(program), Error);
}

}  // namespace
}  // namespace ptec::pte
