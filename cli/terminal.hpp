// Results on standard output, and messages and progress on standard error.
#pragma once

#include <string>
#include <string_view>

#include "core/os/clock.hpp"
#include "core/report/table.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {

/// Writes to standard output as it is, and throws if that fails.
void print(std::string_view text);

/// Writes the line "tenon: LEVEL: text" to standard error.
void report(std::string_view level, std::string_view text);
/// The same for the message of an Error or a UsageError, which is printable and may have several lines.
void report_error(std::string_view message);

/// Shows only if standard error is a terminal and the work turns out to be long. It erases itself.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void update(double fraction);

 private:
  void erase();

  std::string label_;
  bool is_on_terminal_;
  bool is_drawn_ = false;
  Clock::time_point next_draw_;
};

}  // namespace tenon::cli
