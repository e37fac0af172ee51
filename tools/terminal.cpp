// Escapes, aligns and writes text.
#include "tools/terminal.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "shape_inference/fail.hpp"

namespace tenon::tools {
namespace {

constexpr std::chrono::milliseconds delay_before_bar{500};
constexpr std::chrono::milliseconds time_between_draws{100};
constexpr std::string_view erase_line = "\r\x1b[K";

/// If a message cannot be written, there is nowhere left to say so.
void write_message(std::string_view text) { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); }

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    failed("cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

void report(std::string_view level, std::string_view text) {
  write_message(fmt::format("tenon: {}: {}\n", level, one_line(text)));
}

void report_error(std::string_view message) { write_message(fmt::format("tenon: error: {}\n", message)); }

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

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)),
      is_on_terminal_(isatty(STDERR_FILENO) != 0),
      next_draw_(Clock::now() + delay_before_bar) {}

ProgressBar::~ProgressBar() { erase(); }

void ProgressBar::update(double fraction) {
  constexpr int width = 30;
  if (fraction >= 1) {
    erase();
  } else if (is_on_terminal_ && Clock::now() >= next_draw_) {
    const double done = std::max(fraction, 0.0);
    const std::string filled(static_cast<std::size_t>(done * width), '#');
    write_message(fmt::format("{}{} [{:<{}}] {:2}%", erase_line, label_, filled, width, static_cast<int>(done * 100)));
    is_drawn_ = true;
    next_draw_ = Clock::now() + time_between_draws;
  }
}

void ProgressBar::erase() {
  if (std::exchange(is_drawn_, false)) {
    write_message(erase_line);
  }
}

}  // namespace tenon::tools
