// Which passes the config has switched off.
#pragma once

#include <array>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "core/loader/plugins.hpp"

namespace tenon {

namespace pass_names {
inline constexpr std::string_view fold_sizes = "fold-sizes";
inline constexpr std::string_view fold_constants = "fold-constants";
inline constexpr std::string_view drop_copies = "drop-copies";
inline constexpr std::string_view merge_repeats = "merge-repeats";
inline constexpr std::string_view raise_composites = "raise-composites";
inline constexpr std::string_view remove_dead = "remove-dead";
inline constexpr std::string_view reuse_in_place = "reuse-in-place";
inline constexpr std::string_view overlap = "overlap";
inline constexpr std::string_view capture = "capture";
}  // namespace pass_names

class PassSwitches {
 public:
  /// Throws if the config names a pass that neither the core nor a backend has.
  PassSwitches(const Config& config, const std::deque<Backend>& backends);

  static PassSwitches all_off();

  bool is_on(std::string_view pass) const;

 private:
  PassSwitches() = default;

  std::vector<std::string> disabled_;
};

}  // namespace tenon
