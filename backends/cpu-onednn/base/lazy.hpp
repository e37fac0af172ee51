// A value that is made on first use, with no lock that a forked child could inherit.
#pragma once

#include <atomic>

namespace tenon::cpu {

template <typename Value>
class Lazy {
 public:
  ~Lazy() { delete value_.load(); }

  /// Threads that meet here may each call `make`, and all get the first result. [any thread]
  template <typename Make>
  const Value& get(const Make& make) const {
    if (value_.load() == nullptr) {
      const Value* const made = new Value(make());
      if (const Value* none = nullptr; !value_.compare_exchange_strong(none, made)) {
        delete made;
      }
    }
    return *value_.load();
  }

 private:
  mutable std::atomic<const Value*> value_ = nullptr;
};

}  // namespace tenon::cpu
