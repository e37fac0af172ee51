// When each step of a few calls ran: for a Chrome trace, and for median times that one slow call does not move.
#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "core/report/json.hpp"
#include "core/report/plan_report.hpp"

namespace tenon {

/// The value below which this fraction of the samples lies. There must be one at least.
double percentile(std::vector<double> samples, double fraction);

/// Readies a call's outputs for the next call on the same feed, which writes into those that are kept:
/// the tensors whose shape follows from the input sizes.
void clear_unless_reusable(std::vector<Value>& outputs, const Program& program);

class Timeline {
 public:
  struct TimedStep {
    StepReport report;
    /// The median of its time in a call, over the number of feeds: its share of an average call. In a loop, that is the
    /// sum over the iterations. An If, a Loop or the like encloses other steps, and is given no time of its own.
    double milliseconds = 0;
    /// The most times that it ran in a call.
    std::size_t runs = 0;
  };

  /// Runs each feed `calls` times on a context of its own. The host waits for a device after each step, so that the
  /// step has its own time. For the trace, it then runs them as often again with only the plan's own waits.
  Timeline(const Program& program, const std::vector<std::vector<Value>>& feeds, std::size_t calls);

  /// In the order in which they first ran.
  const std::vector<TimedStep>& steps() const { return steps_; }
  /// In Chrome's trace event format, with a track for the host and one for each device.
  Json trace() const;
  Json operators() const;
  /// Time by operator and backend, then the slowest steps.
  std::string tables() const;

 private:
  class Recorder;
  struct Span {
    Clock::time_point start;
    Clock::time_point end;
  };
  /// What the trace shows of a step.
  struct TracedStep {
    StepReport report;
    bool has_subgraphs = false;
    /// For a device's step, the host's spans are those in which it queued the step.
    std::vector<Span> on_host = {};
    std::vector<Span> on_device = {};
  };
  struct Total {
    std::string op;
    std::string backend;
    std::size_t steps = 0;
    double milliseconds = 0;
  };

  /// The slowest first.
  std::vector<Total> totals() const;

  std::vector<TimedStep> steps_;
  /// A device's clock adds to one while the host adds others, so they must not move.
  std::deque<TracedStep> traced_;
  std::vector<Span> calls_;
};

}  // namespace tenon
