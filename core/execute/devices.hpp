// The places where tensors can live: the host, and every device of every started backend.
#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "core/memory/storage.hpp"
#include "core/passes/placement_policy.hpp"

namespace tenon {

class Devices {
 public:
  struct Entry {
    /// For a device that the config did not choose, a copy of the started backend with another number.
    Place place = nullptr;
    /// For one operator: the device, if it is one, and then the host's backends.
    PlacementPolicy for_calls;
    /// For a Program: the config's, with this device in place of the one that the config chose.
    PlacementPolicy for_programs;
    bool is_configured = true;
  };

  explicit Devices(const PlacementPolicy& policy);
  Devices(const Devices&) = delete;
  Devices& operator=(const Devices&) = delete;

  /// The host comes first.
  const std::deque<Entry>& all() const { return entries_; }
  const Entry& at(Place place) const;
  /// From "cpu", "foo" or "foo:1". Throws an Error that lists the devices.
  Place named(std::string_view name) const;

 private:
  std::deque<Backend> siblings_;
  std::deque<Entry> entries_;
};

}  // namespace tenon
