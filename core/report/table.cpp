#include "core/report/table.hpp"

#include <algorithm>
#include <array>

#include "shape_inference/fail.hpp"

namespace tenon {

std::string format_bytes(std::size_t bytes) {
  constexpr std::array units{"bytes", "KiB", "MiB", "GiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) {
    amount /= 1024;
  }
  return fmt::format("{:.{}f} {}", amount, unit == 0 ? 0 : 1, units[unit]);
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void Table::add(std::vector<std::string> cells) {
  cells.resize(alignment_.size());
  std::ranges::transform(cells, cells.begin(), printable);
  rows_.push_back(std::move(cells));
}

std::string Table::to_string() const {
  constexpr std::size_t widest_column = 60;  // A longer cell pushes only its own row out of line.
  std::vector<std::size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], std::min(row[column].size(), widest_column));
    }
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line = indent_;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += alignment_[column] == 'r' ? fmt::format("{:>{}}  ", row[column], widths[column])
                                        : fmt::format("{:<{}}  ", row[column], widths[column]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + '\n';
  }
  return text;
}

}  // namespace tenon
