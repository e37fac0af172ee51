// What a deferred array holds in the place of elements.
#pragma once

#include <cstdint>
#include <optional>

#include "core/eager/deferred/deferred.hpp"
#include "core/eager/deferred/work.hpp"

namespace tenon {

class Tracer;

/// How an array comes about: by deferred work, or as a value of a trace.
struct Provenance {
  /// Outside a trace, a size that is not a number is unknown, whichever symbol it is.
  ValueType type;
  DeferredSource source;
  std::weak_ptr<const Tracer> tracer;
  ValueId traced = no_value;

  bool is_traced() const { return traced != no_value; }
};

/// Under a BriefLock of this value.
struct DeferredValue {
  /// Held for as long as the array is being computed or overwritten.
  WorkMutex changing;
  Provenance provenance;
  /// Once it is set it never changes, since a write keeps an array's shape.
  std::optional<Integers> shape;
};

Array deferred_array(Provenance provenance, StorageKind storage, const Device& device);
/// Has an array, deferred or not, hold what a new deferred one of its storage, type and shape does.
void overwrite(const Array& target, const Array& source);

/// Nothing if the array is not deferred.
std::optional<Provenance> provenance_of(const Array& array);
/// Of any array. One that is not deferred may have to be waited for.
ValueType known_type(const Array& array);
/// Any array that is not of a trace, as it is now.
DeferredSource capture(const Array& array);

[[noreturn]] void refuse_traced(const ValueType& type);

}  // namespace tenon
