// The default number of threads: cgroup quotas and the affinity mask.
#include "core/os/processors.hpp"

#include <doctest/doctest.h>
#include <sched.h>

#include <fstream>
#include <map>
#include <thread>

#include "tests/support/scratch_folder.hpp"

namespace tenon::testing {
namespace {

std::optional<int> quota_with(const char* membership, const std::map<std::string, std::string>& files) {
  const testing::ScratchFolder scratch;
  const std::filesystem::path& mount = scratch.path();
  std::ofstream(mount / "membership") << membership;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((mount / name).parent_path());
    std::ofstream(mount / name) << text << '\n';
  }
  return cgroup_quota(mount / "membership", mount);
}

TEST_CASE("the tightest quota of a cgroup and its ancestors is rounded up") {
  CHECK(quota_with("0::/\n", {{"cpu.max", "250000 100000"}}) == 3);
  CHECK(quota_with("0::/\n", {{"cpu.max", "1000 100000"}}) == 1);
  CHECK(quota_with("0::/a/b\n", {{"a/cpu.max", "200000 100000"}, {"a/b/cpu.max", "800000 100000"}}) == 2);
  CHECK(quota_with("0::/hidden/by/container\n", {{"cpu.max", "400000 100000"}}) == 4);
  CHECK(quota_with("5:cpuset:/b\n4:cpu,cpuacct:/a\n",
                   {{"cpu/a/cpu.cfs_quota_us", "300000"}, {"cpu/a/cpu.cfs_period_us", "50000"}}) == 6);
}

TEST_CASE("no quota, or one that cannot be read, sets no limit") {
  CHECK_FALSE(quota_with("0::/\n", {{"cpu.max", "max 100000"}}));
  CHECK_FALSE(quota_with("4:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}));
  CHECK_FALSE(quota_with("0::/\n", {{"cpu.max", "5 0"}}));
  CHECK_FALSE(quota_with("nonsense", {}));
}

TEST_CASE("the default follows the affinity mask") {
  std::thread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    CHECK(available_threads() == 1);
  }).join();
}

}  // namespace
}  // namespace tenon::testing
