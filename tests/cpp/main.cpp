// Runs the C++ tests, which exist to be run under sanitizers. See .ci/sanitize.
#include "base/parallel.hpp"
#include "check.hpp"

int main() {
  likely::set_thread_limit(3);
  for (const auto& [name, run] : likely::tests::Case::all) {
    run();
    std::printf("passed: %s\n", name);
  }
}
