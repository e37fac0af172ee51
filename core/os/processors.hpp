// How many processors this process may use.
#pragma once

#include <optional>
#include <string>

namespace tenon {

/// By the affinity mask and the cgroup's quota.
int available_threads();

/// The tightest CPU quota of a cgroup and its ancestors, rounded up to whole processors. `membership` is
/// a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup, of either version.
std::optional<int> cgroup_quota(const std::string& membership, const std::string& mount);

}  // namespace tenon
