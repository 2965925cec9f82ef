// Classification and embeddings: each row along an output's last axis is one answer.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "quant/tasks/tasks.h"

namespace ptec::inline quant {
namespace {

using OutputRow = std::span<const double>;

TaskMetric metric_of_rows(std::string name, const ModelOutput& output,
                          double (*score)(OutputRow exact, OutputRow quantized)) {
  const auto tally = [index = output.index, score](const Tensors& exact, const Tensors& quantized) {
    const std::vector<double> wanted = exact[index].values<double>(), got = quantized[index].values<double>();
    const auto width = static_cast<size_t>(exact[index].size(-1));
    Tally rows;
    for (size_t at = 0; at < wanted.size(); at += width) {
      const bool is_there = got.size() == wanted.size();
      const double value =
          is_there ? score(OutputRow(wanted).subspan(at, width), OutputRow(got).subspan(at, width)) : 0;
      rows.add(std::isnan(value) ? 0 : value);
    }
    return rows;
  };
  return {std::move(name), output.name, tally};
}

// Whether the float model's choice is among the quantized one's first few. Of equal scores, the earlier wins.
template <int64_t places>
double is_among_top(OutputRow exact, OutputRow quantized) {
  const int64_t choice = std::ranges::max_element(exact) - exact.begin();
  int64_t ahead = 0;
  for (int64_t k = 0; k < std::ssize(quantized); ++k)
    ahead += k < choice ? quantized[k] >= quantized[choice] : quantized[k] > quantized[choice];
  return ahead < places && !std::isnan(quantized[choice]);
}

double cosine_of_rows(OutputRow exact, OutputRow quantized) {
  const auto dot = [](OutputRow a, OutputRow b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); };
  if (std::ranges::equal(exact, quantized)) return 1;
  return dot(exact, quantized) / std::sqrt(dot(exact, exact) * dot(quantized, quantized));
}

bool has_rows(const ModelOutput& output) {
  return is_float(output.first().dtype()) && output.first().rank() >= 1 && output.first().size(-1) >= 2;
}
bool is_named_as_scores(const ModelOutput& output) {
  return output.is_called({"logit", "prob", "score", "class", "softmax"});
}
bool is_named_as_embedding(const ModelOutput& output) {
  return output.is_called({"embed", "pool", "feature", "hidden"});
}

}  // namespace

std::vector<TaskMetric> classification_metrics(const ModelOutput& output, bool asked) {
  if (!has_rows(output)) return {};
  const int64_t rank = output.first().rank();
  const bool looks_like = is_named_as_scores(output) ? rank <= 3 : rank == 2 && !is_named_as_embedding(output);
  if (!asked && (!looks_like || output.is_selected)) return {};
  std::vector<TaskMetric> metrics{metric_of_rows("top1", output, is_among_top<1>)};
  if (output.first().size(-1) > 5) metrics.push_back(metric_of_rows("top5", output, is_among_top<5>));
  return metrics;
}

std::vector<TaskMetric> embedding_metrics(const ModelOutput& output, bool asked) {
  constexpr int64_t narrowest = 16;
  if (!has_rows(output)) return {};
  const bool looks_like =
      output.first().rank() <= 3 && output.first().size(-1) >= narrowest && !is_named_as_scores(output);
  if (!asked && (!looks_like || output.is_selected)) return {};
  return {metric_of_rows("cosine", output, cosine_of_rows)};
}

}  // namespace ptec::inline quant
