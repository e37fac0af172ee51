// Results on standard output, and messages and progress on standard error.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shape_inference/fail.hpp"
#include "tools/process.hpp"

namespace tenon::tools {

/// Writes to standard output as it is, and throws if that fails.
void print(std::string_view text);

/// Writes the line "tenon: LEVEL: text" to standard error.
void report(std::string_view level, std::string_view text);
/// The same for the message of an Error or a UsageError, which is printable and may have several lines.
void report_error(std::string_view message);

/// As in "1.5 MiB".
std::string format_bytes(std::size_t bytes);
/// As in "1 step" and "2 steps".
std::string counted(std::size_t count, std::string_view noun);

/// Rows of printable cells in aligned columns.
class Table {
 public:
  /// A letter for each column: l to align it left, r to align it right.
  explicit Table(std::string alignment, std::string indent = {})
      : alignment_(std::move(alignment)), indent_(std::move(indent)) {}

  void add(std::vector<std::string> cells);
  std::string to_string() const;

 private:
  std::string alignment_;
  std::string indent_;
  std::vector<std::vector<std::string>> rows_;
};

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

}  // namespace tenon::tools
