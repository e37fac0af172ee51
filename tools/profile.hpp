// The time that each step of a program takes.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/execute/inspect.hpp"
#include "tools/feeds.hpp"
#include "tools/json.hpp"
#include "tools/process.hpp"

namespace tenon::tools {

/// The value below which this fraction of the samples lies. There must be one at least.
double percentile(std::vector<double> samples, double fraction);

/// Readies a call's outputs for the next call on the same feed, which writes into those that are kept:
/// the tensors whose shape follows from the input sizes.
void clear_unless_reusable(std::vector<Value>& outputs, const Program& program);

class Profile {
 public:
  /// Runs each feed `calls` times on a context of its own.
  Profile(const Program& program, const std::vector<Feed>& feeds, std::size_t calls);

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
  struct Step {
    StepReport report;
    std::vector<Span> spans;
    /// Its median, over the number of feeds: its share of an average call.
    double milliseconds = 0;
  };
  struct Total {
    std::string op;
    std::string backend;
    std::size_t steps = 0;
    double milliseconds = 0;
  };

  void record(const Program& program, const Feed& feed, std::size_t calls);
  /// The slowest first.
  std::vector<Total> totals() const;

  std::vector<Step> steps_;
  std::vector<Span> calls_;
};

}  // namespace tenon::tools
