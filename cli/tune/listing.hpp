// The backends that a config lists, and the same config with fewer of them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tenon/config.hpp"

namespace tenon::cli {

struct ListedBackend {
  /// As the config has it: a name or a path.
  std::string entry;
  std::string name;
  bool is_on_host = true;
};

/// Starts them to learn their names. An optional one that cannot start is left out, since it cannot be timed.
std::vector<ListedBackend> listed_backends(const Config& config);

/// Without the backends that are not kept, and without the settings that name them. Nothing if none is kept, or if one
/// of the config's own rules needs a backend that is not.
std::optional<Config> with_fewer_backends(Config config, const std::vector<ListedBackend>& listed,
                                          const std::function<bool(const ListedBackend&)>& is_kept);

}  // namespace tenon::cli
