// A runtime with FOO's two devices, and operators of the domain "probe" that show what the runtime does with them.
#pragma once

#include <atomic>
#include <thread>

#include "samples/vendor_backend/foo_driver.h"
#include "tenon/tenon.hpp"
#include "tests/support/gate.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {

/// All take and give float32 of one shape.
///
///   Held    copies its input once `gate` is open; on FOO, the device waits and the host does not
///   Later   the same, from a thread of its own; with `fails`, it then reports a fault
///   Broken  fails: on the host as it runs, and on FOO once the device gets to it
///   Count   adds 1 to its input in place, and gives the old elements
///   Spoil   the same, and then fails
///   Total   gives the sum of all the inputs that its state has seen
///   Twice   doubles, through scratch memory, and cannot work in place
///   First   fills its output with the first element of its second input, which it packs if that is a constant
struct Probes {
  Gate gate;
  /// What the last Twice found.
  std::atomic<std::thread::id> thread;
  std::atomic<bool> was_in_place = false;
  std::atomic<int> preparations = 0;
  /// How many kernels for First have been handed constant weights.
  std::atomic<int> packings = 0;
};
Probes& probes();

Config probed_config();

struct Lab {
  explicit Lab(const Config& config = probed_config());

  /// From text, as `value` reads it.
  Array array(std::string_view text) const { return Array(value(text), host); }
  /// Too large for a call on it to run inline.
  Array large(double element) const { return Array::full(DType::float32, {1 << 15}, element, host); }
  /// For when the devices are idle.
  const foo_counters& counters() const;

  Runtime runtime;
  Device host{runtime, "cpu"};
  Device foo{runtime, "foo:0"};
  Device other_foo{runtime, "foo:1"};
};

inline float first_of(const Array& array) { return array.read().values<float>()[0]; }

}  // namespace tenon::testing

#define CHECK_ARRAY(array, text) CHECK(difference((array).value(), value(text)) == "")
