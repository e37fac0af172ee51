// Text for people to read: tables, sizes and counts.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tenon {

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

}  // namespace tenon
