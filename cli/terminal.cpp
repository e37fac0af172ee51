#include "cli/terminal.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "shape_inference/fail.hpp"

namespace tenon::cli {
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

}  // namespace tenon::cli
