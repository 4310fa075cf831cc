// Asks for the memory of the next tile a line at a time, from inside the loops that work on this
// one. Left alone, the processor would fetch only while it copies, and then leave memory idle.
#pragma once

#include <cstdint>
#include <span>

#include "base/simd.hpp"

namespace likely {

class Ahead {
 public:
  // Addresses, which may lie past the end of an array: a prefetch cannot fault.
  struct Run {
    std::uintptr_t next = 0, end = 0;
  };

  Ahead() = default;
  explicit Ahead(std::span<const Run> runs) : later_(runs.data()), last_(later_ + runs.size()) {}

  LIKELY_INLINE void fetch() {
    if (run_.next >= run_.end) [[unlikely]] {
      if (later_ == last_) return;
      run_ = *later_++;
    }
    __builtin_prefetch(reinterpret_cast<const void*>(run_.next), 0, 2);
    run_.next += 64;
  }

 private:
  Run run_;
  const Run *later_ = nullptr, *last_ = nullptr;
};

}  // namespace likely
