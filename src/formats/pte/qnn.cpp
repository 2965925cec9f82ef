#include "formats/pte/qnn.h"

#include <schemas/qnn_options_generated.h>

#include <algorithm>

namespace ptec::qnn {
namespace {

namespace fq = fb::qnn;

// A payload is the magic number, a signature, the binary's size, zeros, and the binary.
constexpr uint32_t payload_magic = 0x5678ABCD;
constexpr size_t signature_at = 4, size_at = 12;

}  // namespace

std::vector<std::string> performance_modes() {
  return {"default",         "sustained-high-performance", "burst",        "high-performance", "power-saver",
          "low-power-saver", "high-power-saver",           "low-balanced", "balanced"};
}

Bytes write_compile_spec(const CompileSpec& spec) {
  ensure(spec.performance_mode >= 0 && spec.performance_mode < std::ssize(performance_modes()),
         "a performance mode is one of the list");
  flatbuffers::FlatBufferBuilder out;
  const auto htp_info = fq::CreateHtpInfo(out, static_cast<fq::Arch>(spec.arch), spec.vtcm_mb);
  const auto soc = fq::CreateSocInfo(out, static_cast<fq::Chip>(spec.soc_id), htp_info);
  const auto htp = fq::CreateHtpOptions(out, static_cast<fq::PerformanceMode>(spec.performance_mode),
                                        spec.fp16 ? fq::Precision::HtpFp16 : fq::Precision::HtpQuantized,
                                        /*use_conv_hmx=*/true, /*use_fold_relu=*/true, spec.shares_weights);
  const auto backend = fq::CreateBackendOptions(out, fq::BackendType::HtpBackend, htp);
  out.Finish(fq::CreateOptionsDirect(out, soc, backend, "", spec.compiled_on_device, spec.foreign_names));
  return Bytes::copy_of(std::as_bytes(std::span(out.GetBufferPointer(), out.GetSize())));
}

CompileSpec read_compile_spec(const std::vector<std::pair<std::string, Bytes>>& specs) {
  for (const auto& [key, value] : specs)
    require(key == compile_spec_key, "a {} delegate has the unknown compile spec '{}'", backend_id, key);
  require(!specs.empty(), "a {} delegate lacks its {}", backend_id, compile_spec_key);
  require(specs.size() == 1, "a {} delegate has more than one {}", backend_id, compile_spec_key);

  const Bytes aligned = Bytes::copy_of(specs[0].second.span());
  const auto check = [](bool sound) { require(sound, "the {} is damaged", compile_spec_key); };
  check(aligned.size() < FLATBUFFERS_MAX_BUFFER_SIZE);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(aligned.data()), aligned.size());
  check(fq::VerifyOptionsBuffer(verifier));
  const fq::Options& root = *fq::GetOptions(aligned.data());
  check(root.soc_info() && root.soc_info()->htp_info() && root.backend_options() && root.library_path());
  require(root.backend_options()->backend_type() == fq::BackendType::HtpBackend,
          "the {} is for another processor than the HTP", compile_spec_key);
  const fq::HtpOptions* htp = root.backend_options()->htp_options();
  check(htp && htp->performance_mode() >= fq::PerformanceMode::MIN &&
        htp->performance_mode() <= fq::PerformanceMode::MAX && htp->precision() >= fq::Precision::MIN &&
        htp->precision() <= fq::Precision::MAX);
  return {.soc_id = static_cast<int>(root.soc_info()->soc_model()),
          .arch = static_cast<int>(root.soc_info()->htp_info()->htp_arch()),
          .vtcm_mb = static_cast<int>(root.soc_info()->htp_info()->vtcm_size_in_mb()),
          .performance_mode = static_cast<int>(htp->performance_mode()),
          .fp16 = htp->precision() == fq::Precision::HtpFp16,
          .shares_weights = htp->use_weight_sharing(),
          .compiled_on_device = root.online_prepare(),
          .foreign_names = root.is_from_context_binary()};
}

void write_payload_header(std::span<std::byte> payload, int partition) {
  const ByteSpan binary = payload.subspan(payload_header_size);
  // Positive, like the clock readings that the runtime is used to.
  const uint64_t signature = mix_hash(hash_bytes(binary), partition) >> 1, size = binary.size();
  std::memset(payload.data(), 0, payload_header_size);
  std::memcpy(payload.data(), &payload_magic, sizeof payload_magic);
  std::memcpy(&payload[signature_at], &signature, sizeof signature);
  std::memcpy(&payload[size_at], &size, sizeof size);
}

Bytes unwrap_context(const Bytes& payload) {
  require(payload.size() >= payload_header_size && payload.read<uint32_t>(0) == payload_magic,
          "a {} payload lacks its header", backend_id);
  const uint64_t size = payload.read<uint64_t>(size_at);
  require(size == payload.size() - payload_header_size, "a {} payload holds {} bytes, but its header says {}",
          backend_id, payload.size() - payload_header_size, size);
  return payload.slice(payload_header_size, size);
}

}  // namespace ptec::qnn
