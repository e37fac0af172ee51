// Times whole calls, from host input to host output.
#pragma once

#include <vector>

#include "cli/feeds.hpp"
#include "core/report/timeline.hpp"

namespace tenon::cli {

/// Calls a program on each feed in turn. Each feed has its own outputs, which later calls write into.
class Caller {
 public:
  Caller(const Program& program, const std::vector<Feed>& feeds)
      : program_(program),
        feeds_(feeds),
        context_(program.make_context()),
        outputs_(feeds.size(), std::vector<Value>(program.outputs().size())) {}

  /// Returns the milliseconds that the call took.
  double call() {
    std::vector<Value>& outputs = outputs_[next_];
    clear_unless_reusable(outputs, program_);
    const Clock::time_point start = Clock::now();
    context_.run(feeds_[next_], outputs);
    const Clock::time_point end = Clock::now();
    next_ = (next_ + 1) % feeds_.size();
    return milliseconds(end - start);
  }

 private:
  const Program& program_;
  const std::vector<Feed>& feeds_;
  Context context_;
  std::vector<std::vector<Value>> outputs_;
  std::size_t next_ = 0;
};

}  // namespace tenon::cli
