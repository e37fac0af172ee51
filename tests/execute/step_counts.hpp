// Counts the plans and the copies of a thread's runs.
#pragma once

#include <map>
#include <memory>
#include <utility>

#include "core/observe/watch.hpp"

namespace tenon::testing {

class StepCounts {
 public:
  /// How often a segment ran on another plan than the time before.
  int plans = 0;
  /// Of outputs that extend an input: those that had its memory, and those that had to copy a past with elements.
  int appends_in_place = 0;
  int pasts_copied = 0;
  /// The core's own steps that copy a tensor of at least 64 elements.
  int large_copies = 0;

 private:
  void count(const StepEvent& event) {
    if (event.step == nullptr) {
      return;
    }
    const Plan*& last = last_plans_[{event.schedule, event.segment}];
    plans += std::exchange(last, event.plan) != event.plan ? 1 : 0;
    const auto input_count = [&](std::size_t input) {
      return checked_count(event.plan->tensors[event.plan->inputs(*event.step)[input]].shape);
    };
    large_copies += event.step->kind == Step::Kind::copy && input_count(0) >= 64 ? 1 : 0;
    for (std::size_t output = 0; event.step->kernel && output < event.step->output_count; ++output) {
      const std::optional<std::size_t> input = event.step->kernel->outputs()[output].past;
      if (input && input_count(*input) > 0) {
        const tenon_tensor& past = *event.call->inputs[*input];
        const tenon_tensor& present = *event.call->outputs[output];
        ++(past.data == present.data && past.buffer == present.buffer ? appends_in_place : pasts_copied);
      }
    }
  }

  std::map<std::pair<const Schedule*, std::size_t>, const Plan*> last_plans_;
  std::shared_ptr<Observer> observer_ = observe({.on_step = [this](const StepEvent& event) { count(event); }});
};

}  // namespace tenon::testing
