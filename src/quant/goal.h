// What layers are raised in precision for.
#pragma once

#include "quant/evaluator.h"

namespace ptec::inline quant {

struct Goal {
  std::map<Figure::Kind, double> least_snr;
  std::map<std::string, double> least_task;  // By the task figure's name.
  std::string purpose;                       // Such as "to reach 30 dB".

  bool is_met_by(const Evaluation& evaluation) const;
};

// Nothing if the user has asked for none. Refuses a target that is none of the evaluation's figures.
std::optional<Goal> asked_goal(std::optional<double> least_snr, const std::map<std::string, double>& targets,
                               const Evaluation& evaluation);

// How much noise a scheme gives a model when nothing goes wrong.
enum class UsualNoise : uint8_t { little, some, much };
// For bringing back the outputs that have collapsed. Nothing if none has.
std::optional<Goal> recovery_goal(const Evaluation& evaluation, UsualNoise usual);

}  // namespace ptec::inline quant
