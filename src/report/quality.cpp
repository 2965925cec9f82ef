#include "report/quality.h"

#include "base/text.h"

namespace ptec::inline report {

std::string Quality::summary() const {
  std::string text = fmt::format("{}: {} in windows of {}\n  perplexity: {:.3f}\n", printable(model),
                                 counted(tokens, "token"), window, perplexity);
  if (!ran_on.empty()) text += fmt::format("  it ran on {}\n", ran_on);
  if (scheme.empty()) return text;
  return text +
         fmt::format("  as {}: {:.3f} ({:+.1f}%)\n  same likeliest token: {:.1f}%\n  mean KL divergence: {:.4f} nats\n",
                     scheme, quantized_perplexity, 100 * (quantized_perplexity / perplexity - 1), 100 * top1_agreement,
                     kl_divergence);
}

}  // namespace ptec::inline report
