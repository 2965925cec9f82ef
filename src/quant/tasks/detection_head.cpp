#include "quant/tasks/detection_head.h"

#include <algorithm>
#include <cmath>

namespace ptec::inline quant {
namespace {

using Candidates = std::vector<std::vector<double>>;
// Fewer rows are more likely a batch of something else.
constexpr int64_t fewest_candidates = 8;

Candidates rows_of(const Tensor& x, int64_t width) {
  const std::vector<double> values = x.values<double>();
  Candidates rows;
  for (auto at = values.begin(); at != values.end(); at += width) rows.emplace_back(at, at + width);
  return rows;
}

Candidates rows_of(const Tensor& x, bool transposed) {
  return transposed ? rows_of(x.permuted({0, 2, 1}), x.size(1)) : rows_of(x, x.size(-1));
}

Candidates rows_of_all_samples(const ModelOutput& output, bool transposed = false) {
  Candidates all;
  for (const Tensor& sample : output.samples) std::ranges::move(rows_of(sample, transposed), std::back_inserter(all));
  return all;
}

// A few boxes may be inside out, where a model is unsure of them. Of centres and sides, most seem to be.
bool are_centres(const Candidates& rows) {
  const auto is_inside_out = [](const std::vector<double>& box) { return box[2] < box[0] || box[3] < box[1]; };
  const auto has_negative_side = [](const std::vector<double>& box) { return box[2] < 0 || box[3] < 0; };
  return std::ranges::count_if(rows, is_inside_out) * 10 > std::ssize(rows) &&
         std::ranges::count_if(rows, has_negative_side) * 10 <= std::ssize(rows);
}

bool are_mostly_boxes(const Candidates& rows) {
  const bool centred = are_centres(rows);
  const auto has_area = [=](const std::vector<double>& box) {
    return centred ? box[2] > 0 && box[3] > 0 : box[2] > box[0] && box[3] > box[1];
  };
  return std::ranges::count_if(rows, has_area) * 2 >= std::ssize(rows);
}

bool is_probability(double x) { return x >= 0 && x <= 1; }
bool is_table(const ModelOutput& output) {
  return is_float(output.first().dtype()) && (output.first().rank() == 2 || output.first().rank() == 3);
}

// As in DETR, where most queries find the last class, which stands for nothing.
bool has_background_class(const ModelOutput& scores) {
  const Candidates rows = rows_of_all_samples(scores);
  const auto finds_last = [](const std::vector<double>& row) { return row.back() == std::ranges::max(row); };
  return scores.first().size(-1) > 1 && std::ranges::count_if(rows, finds_last) * 3 > std::ssize(rows);
}

bool has_row_for_each_box(const ModelOutput& other, const ModelOutput& boxes) {
  return std::ranges::equal(other.samples, boxes.samples, [](const Tensor& x, const Tensor& corners) {
    return x.rank() >= corners.rank() - 1 &&
           std::equal(corners.sizes().begin(), corners.sizes().end() - 1, x.sizes().begin());
  });
}

// Boxes in one output. Others have a score for each class, or a score and perhaps a label.
std::optional<DetectionHead> find_separate(const ModelOutput& boxes, const std::vector<ModelOutput>& outputs,
                                           bool asked) {
  if (!is_table(boxes) || boxes.first().size(-1) != 4) return std::nullopt;
  const Ints leading(boxes.first().sizes().begin(), boxes.first().sizes().end() - 1);
  const ModelOutput *single = nullptr, *labels = nullptr, *by_class = nullptr;
  for (const ModelOutput& other : outputs) {
    const Ints& sizes = other.first().sizes();
    const bool is_real = is_float(other.first().dtype());
    if (!has_row_for_each_box(other, boxes)) continue;
    if (sizes == leading && is_real && !single && !other.is_called({"label", "class"}))
      single = &other;
    else if (sizes == leading && !labels && !other.is_called({"keep", "ind"}))
      labels = &other;
    else if (&other != &boxes && is_real && !by_class && sizes.size() == leading.size() + 1 && sizes.back() > 0 &&
             !other.is_called({"hidden", "embed"}))
      by_class = &other;
  }
  const bool looks_like =
      boxes.is_called({"box"}) || boxes.is_selected || (leading.size() == 2 && leading.back() >= fewest_candidates);
  if ((!single && !by_class) || (!asked && !(looks_like && are_mostly_boxes(rows_of_all_samples(boxes)))))
    return std::nullopt;
  const ModelOutput& scores = single ? *single : *by_class;
  DetectionHead head{.boxes = {boxes.index, 0, 4},
                     .scores = {scores.index, 0, single ? 1 : scores.first().size(-1)},
                     .centred = are_centres(rows_of_all_samples(boxes)),
                     .is_final = boxes.is_selected && leading.size() == 1};
  if (single && labels) head.labels = {labels->index};
  if (!scores.lies_in_unit_interval())
    head.scoring = !single && has_background_class(scores) ? DetectionHead::Scores::softmax_with_background
                                                           : DetectionHead::Scores::sigmoid;
  // DETR and its kin have a few hundred queries, which do not overlap.
  head.is_grid = !boxes.is_selected && leading.back() > 1000;
  return head;
}

// Each row has a box, and then a score and a label, or a score for each class.
std::optional<DetectionHead> find_joined(const ModelOutput& output, bool asked) {
  if (!is_table(output)) return std::nullopt;
  const Tensor& first = output.first();
  const bool transposed = first.rank() == 3 && !output.is_selected && first.size(2) > first.size(1);
  const int64_t width = first.size(transposed ? 1 : -1), candidates = first.size(transposed ? 2 : -2);
  if (width < 5 || (!asked && !output.is_selected && candidates < fewest_candidates)) return std::nullopt;
  const Candidates rows = rows_of_all_samples(output, transposed);
  const auto in_all_rows = [&](const auto& test) { return std::ranges::all_of(rows, test); };
  const bool has_labels = width == 6 && in_all_rows([](const auto& row) { return row[5] == std::floor(row[5]); });
  const int64_t end = has_labels ? 5 : width;
  if (!in_all_rows([&](const auto& row) { return std::all_of(&row[4], row.data() + end, is_probability); }))
    return std::nullopt;
  if (!asked && (!are_mostly_boxes(rows) || (!has_labels && output.lies_in_unit_interval()))) return std::nullopt;
  DetectionHead head{.boxes = {output.index, 0, 4},
                     .scores = {output.index, 4, end - 4},
                     .transposed = transposed,
                     .centred = are_centres(rows),
                     .is_grid = !output.is_selected && !has_labels,
                     .is_final = output.is_selected && first.rank() == 2};
  if (has_labels) head.labels = {output.index, 5};
  // Up to YOLOv7, a class's score is given that there is an object, so some class is likely even where there is none.
  const auto has_likely_class = [](const auto& row) { return *std::max_element(row.begin() + 5, row.end()) > 0.1; };
  if (head.is_grid && !transposed && width > 5 &&
      std::ranges::count_if(rows, has_likely_class) * 2 > std::ssize(rows)) {
    head.objectness = {output.index, 4};
    head.scores = {output.index, 5, width - 5};
  }
  return head;
}

// The best class, and its probability.
std::pair<int64_t, double> best_class(std::span<const double> scores, DetectionHead::Scores scoring) {
  const bool has_background = scoring == DetectionHead::Scores::softmax_with_background;
  const auto best = std::max_element(scores.begin(), scores.end() - has_background);
  const int64_t label = best - scores.begin();
  if (scoring == DetectionHead::Scores::probabilities) return {label, *best};
  if (!has_background) return {label, 1 / (1 + std::exp(-*best))};
  double total = 0;
  for (const double score : scores) total += std::exp(score - *best);
  return {label, 1 / total};
}

}  // namespace

std::optional<DetectionHead> DetectionHead::find(const std::vector<ModelOutput>& outputs, bool asked) {
  // A model with four classes has two outputs that could be its boxes.
  for (const bool by_name : {true, false})
    for (const ModelOutput& output : outputs)
      if (output.is_called({"box"}) == by_name)
        if (auto head = find_separate(output, outputs, asked)) return head;
  return outputs.empty() ? std::nullopt : find_joined(outputs.front(), asked);
}

std::vector<Detection> DetectionHead::read(const Tensors& outputs) const {
  const Tensor& box_output = outputs[boxes.output];
  Candidates box_rows = rows_of(box_output, transposed);
  if (box_rows.empty()) return {};
  const auto table = [&](const Columns& columns) {
    const Tensor& x = outputs[columns.output];
    if (columns.output == boxes.output) return box_rows;
    return x.count() == std::ssize(box_rows) * columns.count ? rows_of(x, columns.count) : Candidates();
  };
  const Candidates score_rows = table(scores), label_rows = labels ? table(*labels) : Candidates();
  if (score_rows.empty() || (labels && label_rows.empty())) return {};
  const int64_t per_image = box_output.size(transposed ? 2 : -2);
  std::vector<Detection> all;
  for (int64_t k = 0; k < std::ssize(box_rows); ++k) {
    const auto [label, score] = best_class(std::span(score_rows[k]).subspan(scores.first, scores.count), scoring);
    const std::vector<double>& box = box_rows[k];
    Detection found{k / per_image, label, score, {box[0], box[1], box[2], box[3]}};
    if (labels) found.label = std::llround(label_rows[k][labels->first]);
    if (objectness) found.score *= box[objectness->first];
    if (centred) found.corners = {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
    all.push_back(found);
  }
  return all;
}

}  // namespace ptec::inline quant
