// When each step of a few calls ran: for a Chrome trace, and for median times that one slow call does not move.
#pragma once

#include <cstddef>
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
  /// Runs each feed `calls` times on a context of its own.
  Timeline(const Program& program, const std::vector<std::vector<Value>>& feeds, std::size_t calls);

  /// In Chrome's trace event format.
  Json trace() const;
  Json operators() const;
  /// Time by operator and backend, then the slowest steps.
  std::string tables() const;

 private:
  struct Span {
    Clock::time_point start;
    Clock::time_point end;
  };
  struct TimedStep {
    StepReport report;
    /// An If, a Loop or the like, which encloses other steps and is given no time of its own.
    bool has_subgraphs = false;
    std::vector<Span> spans = {};
    /// By call. In a loop, these are sums over the iterations.
    std::vector<double> times = {};
    std::vector<std::size_t> runs = {};
    /// The median of its times, over the number of feeds: its share of an average call.
    double milliseconds = 0;
  };
  struct Total {
    std::string op;
    std::string backend;
    std::size_t steps = 0;
    double milliseconds = 0;
  };

  void record(const Program& program, std::span<const Value> feed, std::size_t calls);
  /// The slowest first.
  std::vector<Total> totals() const;

  std::vector<TimedStep> steps_;
  std::vector<Span> calls_;
};

}  // namespace tenon
