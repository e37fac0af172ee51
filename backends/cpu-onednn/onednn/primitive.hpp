// Runs oneDNN primitives on the host's threads. The header is heavy: include it in source files only.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <oneapi/dnnl/dnnl.hpp>

#include "tenon/kit/host.hpp"

namespace tenon::cpu {

/// The process's CPU engine, made on first use. Primitives that this thread describes next are sized for the host's
/// threads, so call it for each one.
const dnnl::engine& onednn_engine(kit::Host host);

/// Attributes that leave scratch memory to the caller, without which a primitive cannot run twice at once.
dnnl::primitive_attr reentrant_attributes();

class Primitive {
 public:
  struct Argument {
    int role;  ///< DNNL_ARG_SRC and so on.
    const void* data;
  };

  /// Declines the node if oneDNN has no implementation, which leaves a description made with `allow_empty` empty.
  explicit Primitive(const dnnl::primitive_desc_base& description);

  std::size_t scratch_bytes() const { return scratch_bytes_; }
  /// Each argument has the form that the description gives it. One without data is left out.
  void run(kit::Host host, std::initializer_list<Argument> arguments, void* scratch) const;

 private:
  dnnl::primitive primitive_;
  std::size_t scratch_bytes_;
};

}  // namespace tenon::cpu
