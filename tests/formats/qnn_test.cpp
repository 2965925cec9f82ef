#include "formats/pte/qnn.h"

#include <schemas/qnn_options_generated.h>

#include "graph_testing.h"

namespace ptec::qnn {
namespace {

using testing::HasSubstr;

const std::string spec_key(compile_spec_key);
Bytes owned(std::string_view text) { return Bytes::copy_of(bytes_of(text)); }

Bytes wrapped(const std::string& binary, int partition) {
  std::string payload = std::string(payload_header_size, '?') + binary;
  write_payload_header(std::as_writable_bytes(std::span(payload)), partition);
  return owned(payload);
}

TEST(QnnCompileSpec, ComesBackAsWritten) {
  for (const CompileSpec& spec :
       {CompileSpec{}, CompileSpec{57, 75, 8, 2, true}, CompileSpec{99, 85, 16, 8, false, true}})
    EXPECT_EQ(read_compile_spec({{spec_key, write_compile_spec(spec)}}), spec);
}

TEST(QnnCompileSpec, HasAllThatTheRuntimeFollows) {
  const Bytes bytes = write_compile_spec({});
  const fb::qnn::Options* root = fb::qnn::GetOptions(bytes.data());
  ASSERT_TRUE(root->soc_info() && root->soc_info()->htp_info() && root->library_path() && root->backend_options());
  const fb::qnn::HtpOptions* htp = root->backend_options()->htp_options();
  ASSERT_TRUE(htp);
  EXPECT_TRUE(htp->use_conv_hmx() && htp->use_fold_relu());
}

TEST(QnnCompileSpec, NamesTheModesInTheSchemasOrder) {
  const std::vector<std::string> modes = performance_modes();
  ASSERT_EQ(modes.size(), std::size(fb::qnn::EnumValuesPerformanceMode()));
  for (size_t i = 0; i < modes.size(); ++i) {
    std::string name = "htp" + modes[i];
    std::erase(name, '-');
    EXPECT_STRCASEEQ(name.c_str(), fb::qnn::EnumNamesPerformanceMode()[i]);
  }
}

TEST(QnnCompileSpec, RefusesWhatIsMissingUnknownOrDamaged) {
  const Bytes good = write_compile_spec({57, 75, 8});
  const auto refusal = [](const std::vector<std::pair<std::string, Bytes>>& specs) {
    return refusal_of([&] { read_compile_spec(specs); });
  };
  EXPECT_THAT(refusal({}), HasSubstr("lacks its qnn_compile_spec"));
  EXPECT_THAT(refusal({{spec_key, good}, {"other", good}}), HasSubstr("unknown compile spec 'other'"));
  EXPECT_THAT(refusal({{spec_key, good}, {spec_key, good}}), HasSubstr("more than one"));
  for (size_t size = 0; size < good.size(); ++size)
    EXPECT_THAT(refusal({{spec_key, good.slice(0, size)}}), HasSubstr("damaged")) << size;
  flatbuffers::FlatBufferBuilder bare;
  bare.Finish(fb::qnn::CreateOptions(bare));
  const Bytes no_tables = Bytes::copy_of(std::as_bytes(std::span(bare.GetBufferPointer(), bare.GetSize())));
  EXPECT_THAT(refusal({{spec_key, no_tables}}), HasSubstr("damaged"));
}

TEST(QnnPayload, HasItsHeaderAndASignatureOfItsOwn) {
  const Bytes payload = wrapped("binary", 0);
  EXPECT_EQ(payload.read<uint32_t>(0), 0x5678ABCD);
  EXPECT_EQ(payload.read<uint64_t>(12), 6);
  EXPECT_EQ(payload.text().substr(20), std::string(236, 0) + "binary");
  EXPECT_EQ(unwrap_context(payload).text(), "binary");
  EXPECT_EQ(wrapped("binary", 0).text(), payload.text());
  EXPECT_NE(wrapped("binary", 1).read<int64_t>(4), payload.read<int64_t>(4));
  EXPECT_NE(wrapped("binarz", 0).read<int64_t>(4), payload.read<int64_t>(4));
}

TEST(QnnPayload, MustBeWhole) {
  const std::string whole(wrapped("binary", 0).text());
  for (const std::string& bad : {whole.substr(0, 3), whole.substr(0, 261), whole + "x", "x" + whole.substr(1)})
    EXPECT_THROW(unwrap_context(owned(bad)), Error);
}

}  // namespace
}  // namespace ptec::qnn
