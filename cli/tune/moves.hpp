// Ways to take work off a backend, as a profile suggests them. Only timing the whole can tell whether one pays.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/report/timeline.hpp"
#include "tenon/config.hpp"

namespace tenon::cli {

/// Nodes or an operator that should go anywhere but on the backend.
struct Move {
  std::string title;
  std::vector<std::string> nodes;
  std::string op = {};
};

/// One backend's steps in a profile, each weighed against what its nodes cost where that backend is not listed.
class MoveFinder {
 public:
  MoveFinder(const std::string& backend, const Timeline& with_it, const Timeline& without_it);

  /// An island is a connected set of its steps. These keep only the islands that best repay their copies.
  std::vector<Move> dropping_islands() const;
  /// The operators on which it loses the most, and then all the steps on which it loses.
  std::vector<Move> dropping_losses() const;
  /// The longest branches, which the host might run while the device runs the others.
  std::vector<Move> dropping_branches() const;

 private:
  struct Share {
    StepReport report;
    double milliseconds = 0;
    /// What the step saves. A copy or a conversion only costs.
    double gain = 0;
    /// The backend's own steps that it reads from, and the number that read from it.
    std::vector<std::size_t> producers = {};
    std::size_t consumer_count = 0;
  };
  struct Group {
    std::vector<std::string> nodes;
    double milliseconds = 0;
    double gain = 0;
  };

  /// From each step's group number.
  std::vector<Group> grouped(const std::vector<std::size_t>& numbers) const;

  std::vector<Share> shares_;
};

/// The config with rules for the move. `program` is loaded with that config. What its rules pin stays where it is.
Config with_move(Config config, const Program& program, const std::string& backend, const Move& move);

}  // namespace tenon::cli
