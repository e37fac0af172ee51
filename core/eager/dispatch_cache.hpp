// The dispatches of a runtime's recent calls, by all that they depend on.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

#include "core/eager/operator_names.hpp"
#include "tenon/array.hpp"

namespace tenon {

using detail::Backend;
using detail::Session;

struct Call;
struct CallGraph;
struct Dispatch;

/// Thread-safe.
class DispatchCache {
 public:
  /// Compiles the call if it is new, and then throws if it is wrong. It waits for an input whose shape depends on
  /// data, and for a small one whose elements the operator's rule reads.
  std::shared_ptr<const Dispatch> find(const Call& call);
  /// For the graph of an operator's gradient, under a key that no call has.
  std::shared_ptr<const Dispatch> find(Session& session, std::string_view key, const std::function<CallGraph()>& write);
  std::size_t size() const;
  void clear();

 private:
  using Generation = std::unordered_map<std::string, std::shared_ptr<const Dispatch>, TextHash, std::equal_to<>>;

  std::shared_ptr<const Dispatch> look_up(std::string_view key);
  void insert(std::string_view key, const std::shared_ptr<const Dispatch>& dispatch);
  void warn_of_fallback(const Session& session, const Dispatch& dispatch);

  /// When the young are many they become the old, and what was not used since the last time is dropped.
  Generation young_;
  Generation old_;
  std::set<std::pair<std::string, const Backend*>> warned_;
};

}  // namespace tenon
