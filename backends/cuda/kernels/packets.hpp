// Four neighbouring floating-point elements, which a thread loads or stores with one vector instruction.
#pragma once

#include <cstdint>

#include "kernels/indexer.hpp"

namespace tenon::cuda {

inline constexpr int packet_size = 4;

template <typename Element>
struct alignas(packet_size * sizeof(Element)) PacketOf {
  Element elements[packet_size];
};
using Packet = PacketOf<float>;

inline std::int64_t packets_in(std::int64_t elements) { return divide_up(elements, packet_size); }

/// How many elements the packet from `first` on has, in a run of `length`.
TENON_HOST_DEVICE inline int packet_length(std::int64_t first, std::int64_t length) {
  return static_cast<int>(smaller<std::int64_t>(length - first, packet_size));
}

template <typename From, typename Change>
TENON_HOST_DEVICE auto mapped(const PacketOf<From> packet, const Change& change) {
  const From* from = packet.elements;
  return PacketOf<decltype(change(*from))>{{change(from[0]), change(from[1]), change(from[2]), change(from[3])}};
}

TENON_HOST_DEVICE inline Packet repeated(float value) { return {{value, value, value, value}}; }

/// Whether a vector instruction can reach the packet that starts at this element.
TENON_HOST_DEVICE inline bool starts_vector(const void* data, DType dtype, std::int64_t index) {
  const std::uintptr_t width = dtype == DType::float32 ? 4 : 2;
  return ((reinterpret_cast<std::uintptr_t>(data) + index * width) & (packet_size * width - 1)) == 0;
}

template <typename Element>
TENON_HOST_DEVICE Packet load_vector(const void* data, std::int64_t first) {
  const auto* stored = reinterpret_cast<const PacketOf<Element>*>(static_cast<const Element*>(data) + first);
  return mapped(*stored, [](Element element) { return widened(element); });
}

template <typename Element>
TENON_HOST_DEVICE void store_vector(void* data, std::int64_t first, PacketOf<Element> packet) {
  *reinterpret_cast<PacketOf<Element>*>(static_cast<Element*>(data) + first) = packet;
}

/// Loads `length` elements that are `stride` apart, and makes the rest zeros.
TENON_HOST_DEVICE inline Packet load_packet(Source source, std::int64_t first, int length, std::int64_t stride = 1) {
  if (length == packet_size && stride == 1 && starts_vector(source.data, source.dtype, first)) {
    if (source.dtype == DType::float32) {
      return load_vector<float>(source.data, first);
    }
    return source.dtype == DType::float16 ? load_vector<kit::Float16>(source.data, first)
                                          : load_vector<kit::BFloat16>(source.data, first);
  }
  return mapped(PacketOf<int>{{0, 1, 2, 3}},
                [&](int step) { return step < length ? source.as_float(first + step * stride) : 0.0F; });
}

TENON_HOST_DEVICE inline void store_packet(Target target, std::int64_t first, Packet packet, int length,
                                           std::int64_t stride = 1) {
  if (length != packet_size || stride != 1 || !starts_vector(target.data, target.dtype, first)) {
    for (int step = 0; step < packet_size; ++step) {
      if (step < length) {
        target.set_float(first + step * stride, packet.elements[step]);
      }
    }
  } else if (target.dtype == DType::float32) {
    store_vector(target.data, first, packet);
  } else if (target.dtype == DType::float16) {
    store_vector(target.data, first, mapped(packet, [](float value) { return to_float16(value); }));
  } else {
    store_vector(target.data, first, mapped(packet, [](float value) { return to_bfloat16(value); }));
  }
}

/// The packet that begins with the second element and ends with `last`. A loop over a packet that is too long to
/// unroll shifts it, since an index that is not constant would put the packet on the stack.
TENON_HOST_DEVICE inline Packet shifted(Packet packet, float last) {
  return {{packet.elements[1], packet.elements[2], packet.elements[3], last}};
}

/// An operand, in any layout and perhaps broadcast, of a job whose threads each take one packet of its positions.
struct PacketReader {
  Indexer indexer{};
  Source source{};

  TENON_HOST_DEVICE float element(std::int64_t position) const { return source.as_float(indexer(position)); }

  /// `first` is a multiple of the packet's size.
  TENON_HOST_DEVICE Packet packet(std::int64_t first, int length) const {
    const int inner = larger(indexer.rank - 1, 0);
    if (inner == 0 || (indexer.sizes[inner].size() & (packet_size - 1)) == 0) {
      const std::int64_t start = indexer(first);
      const std::int64_t stride = indexer.strides[inner];
      return stride == 0 ? repeated(source.as_float(start)) : load_packet(source, start, length, stride);
    }
    Packet gathered{};
    TENON_DO_NOT_UNROLL
    for (int step = 0; step < packet_size; ++step) {
      gathered = shifted(gathered, step < length ? element(first + step) : 0);
    }
    return gathered;
  }
};

}  // namespace tenon::cuda
