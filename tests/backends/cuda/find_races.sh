#!/usr/bin/env bash
# Runs the simulation's tests with its team jobs on threads under ThreadSanitizer. Then it removes the barrier of
# BlockTeam's `each`, and the first of its `reduce`. Either must be noticed.
set -uo pipefail
tests=$1 sanitizer=$2

# Only the jobs are instrumented. So the sanitizer has to be loaded first, and must overlook the core's use of the C
# library, whose ordering it cannot see.
options=halt_on_error=1:allocator_may_return_null=1:ignore_interceptors_accesses=1
run() {
  LD_PRELOAD=$sanitizer TSAN_OPTIONS=$options:$1 TENON_SIMULATION=cuda-on-threads "$tests" "${@:2}" 2>&1
}

if ! said=$(run "" --count); then
  echo "skipped: ThreadSanitizer cannot start here: $said"
  exit 77
fi
run "" '--test-case=in simulation*' '--test-case-exclude=*the device works' || exit 1
for barrier in 0 1; do
  if [[ $(TENON_REMOVED_BARRIER=$barrier run symbolize=0 '--test-case=in simulation*own kernels*' \
    '--subcase=softmax*,attention') != *"ThreadSanitizer: data race"* ]]; then
    echo "no race was found without barrier $barrier"
    exit 1
  fi
  echo "a race was found without barrier $barrier"
done
