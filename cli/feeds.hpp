// The inputs that a command line gives a program.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "tenon/program.hpp"

namespace tenon::cli {

/// A value for each input of a program, by position.
using Feed = std::vector<Value>;

Option input_option();
Option inputs_option(bool is_repeatable);

/// One feed for each --inputs folder, or one if there is none. Each --input goes into all of them.
class Feeds {
 public:
  Feeds(const Arguments& arguments, Program program);

  std::size_t size() const { return folders_.empty() ? 1 : folders_.size(); }
  /// Reads the folder now, so that many of them need not be in memory together.
  Feed read(std::size_t index) const;
  /// Empty if there is none.
  std::string folder(std::size_t index) const { return folders_.empty() ? "" : folders_[index]; }

 private:
  Program program_;
  std::vector<std::string> folders_;
  Feed named_;
};

/// The feeds that the command line gives, or else one of random data.
std::vector<Feed> given_or_random_feeds(const Arguments& arguments, const Config& config, const Program& program);

}  // namespace tenon::cli
