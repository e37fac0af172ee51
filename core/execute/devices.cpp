#include "core/execute/devices.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/files/config_text.hpp"

namespace tenon {

Devices::Devices(const PlacementPolicy& policy) {
  entries_.push_back({nullptr, policy.on_device(nullptr), policy});
  for (const Backend* backend : policy.backends()) {
    const std::uint32_t count = backend->is_on_host() ? 0 : backend->memory.device_count(backend->instance);
    for (std::uint32_t number = 0; number < count; ++number) {
      Place place = backend;
      if (number != backend->device) {
        siblings_.emplace_back(*backend).device = number;
        place = &siblings_.back();
      }
      const PlacementPolicy moved = policy.replacing(*backend, *place);
      entries_.push_back({place, moved.on_device(place), moved, place == backend});
    }
  }
}

const Devices::Entry& Devices::at(Place place) const { return *std::ranges::find(entries_, place, &Entry::place); }

Place Devices::named(std::string_view name) const {
  const std::string wanted = lower_case(std::string(name));
  std::vector<std::string> names;
  for (const Entry& entry : entries_) {
    const bool is_by_backend = entry.place != nullptr && entry.is_configured && lower_case(entry.place->name) == wanted;
    if (is_by_backend || lower_case(names.emplace_back(name_of(entry.place))) == wanted) {
      return entry.place;
    }
  }
  for (const Backend* backend : entries_.front().for_programs.backends()) {
    if (backend->proxy != nullptr && lower_case(backend->name) == wanted.substr(0, wanted.find(':'))) {
      unsupported("the backend \"{}\" is isolated, so no tensor can live on its devices", backend->name);
    }
  }
  invalid("the runtime has no device \"{}\"; its backends give it {}", name, fmt::join(names, ", "));
}

}  // namespace tenon
