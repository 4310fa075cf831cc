// The least that a test program needs: named cases that register themselves, and a check.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#define CHECK(...)                                                                \
  do {                                                                            \
    if (__VA_ARGS__) break;                                                       \
    std::fprintf(stderr, "%s:%d: false: %s\n", __FILE__, __LINE__, #__VA_ARGS__); \
    std::abort();                                                                 \
  } while (false)

namespace likely::tests {

struct Case {
  Case(const char* name, void (*run)()) { all.emplace_back(name, run); }

  static inline std::vector<std::pair<const char*, void (*)()>> all;
};

}  // namespace likely::tests
