// What a trace has recorded.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/eager/deferred/trace_graph.hpp"
#include "core/eager/deferred/value.hpp"
#include "tenon/trace.hpp"

namespace tenon {

class Tracer : public std::enable_shared_from_this<Tracer> {
 public:
  explicit Tracer(Device device) : device_(std::move(device)), traced_(*ArrayAccess::session(device_)) {}

  /// That of this thread's innermost trace, or null.
  static Tracer* current();

  Array add_input(std::string name, DType dtype, const std::vector<TraceSize>& shape);
  void name(std::string name, const Array& array);

  /// These give new arrays, and write to none.
  std::vector<Array> add_call(const Call& call);
  std::vector<Array> add_run(const Program& program, Inputs inputs, const Device& device);
  Array add_copy(const Array& source, const Device& device);

  /// Throws unless the array is one of this trace's.
  void admit_write(const Array& target) const;

  /// Compiles what the outputs follow from.
  Program compile(const std::vector<std::pair<std::string, Array>>& outputs);

 private:
  bool owns(const Provenance& provenance) const { return provenance.tracer.lock().get() == this; }
  void require_runtime(const Device& device) const;
  void require_unused(const std::string& name) const;
  std::string node_name(std::string_view op) const;

  /// An array from outside becomes a weight.
  ValueId value_of(const Array& array);
  std::vector<ValueId> values_of(Inputs arrays);
  ValueId add_weight(const Array& array);
  ValueId add_identity(ValueId value);
  std::vector<Array> arrays_of(const std::vector<ValueId>& values, const Device& device) const;

  Device device_;
  TraceGraph traced_;
  std::map<std::string, Dim> sizes_;
  std::vector<std::pair<ValueId, DeclaredType>> inputs_;
  /// The names that the caller chose.
  std::map<std::string, ValueId> names_;
  /// A weak pointer tells an array from a later one at the same address.
  std::map<std::weak_ptr<ArrayState>, ValueId, std::owner_less<>> weights_;
  std::set<std::shared_ptr<KeptState>> states_;
};

}  // namespace tenon
