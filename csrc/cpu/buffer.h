// Uninitialised working memory.
#pragma once

#include <cstddef>
#include <memory>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace rcf::cpu {

// Walking down a column of a large front touches a page per row; faulting small pages in and
// missing the TLB on them costs as much as the arithmetic.
template <class T>
void prefer_huge_pages([[maybe_unused]] T* memory, [[maybe_unused]] std::size_t count) {
#if defined(__linux__)
  constexpr std::size_t kHugePage = 2 << 20;
  void* start = memory;
  std::size_t bytes = count * sizeof(T);
  if (std::align(kHugePage, kHugePage, start, bytes)) madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

template <class T>
class Buffer {
  std::unique_ptr<T[]> memory_;

 public:
  explicit Buffer(std::size_t count = 0) : memory_(new T[count]) {
    prefer_huge_pages(data(), count);
  }

  T* data() const { return memory_.get(); }
};

}  // namespace rcf::cpu
