// Reads the affinity mask and the cgroup's CPU quota.
#include "core/os/processors.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <limits>

namespace tenon {
namespace {

int processors_in_mask() {
  std::array<cpu_set_t, 8> mask{};  // The kernel refuses a mask that is narrower than the machine.
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) {
    return 1;
  }
  return CPU_COUNT_S(sizeof mask, mask.data());
}

/// No limit is written as "max" in version 2, which reads as zero, and as -1 in version 1.
std::optional<int> quota_of(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (std::ifstream both(folder + "/cpu.max"); both) {
    both >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) {
    return std::nullopt;
  }
  return static_cast<int>(std::min<double>(std::ceil(quota / period), std::numeric_limits<int>::max()));
}

}  // namespace

std::optional<int> cgroup_quota(const std::string& membership, const std::string& mount) {
  std::optional<int> tightest;
  std::ifstream lines(membership);
  std::string hierarchy;
  std::string controllers;
  std::string group;
  while (std::getline(lines, hierarchy, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    const std::string root = controllers.empty() ? mount : mount + "/cpu";
    // A container sees its own group at the root of the mount, so missing folders are no fault.
    for (std::size_t end = group.size(); end != std::string::npos;) {
      if (const std::optional<int> quota = quota_of(root + group.substr(0, end))) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      end = end == 0 ? std::string::npos : group.rfind('/', end - 1);
    }
  }
  return tightest;
}

int available_threads() {
  const int in_mask = processors_in_mask();
  return std::max(1, std::min(in_mask, cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(in_mask)));
}

}  // namespace tenon
