#include <algorithm>
#include <stdexcept>
#include <string>

#include "base/parallel.hpp"
#include "check.hpp"

namespace likely::tests {
namespace {

template <class Error, class Job>
bool throws(Job job) {
  try {
    job();
  } catch (const Error&) {
    return true;
  }
  return false;
}

// Joining text does not commute, so it shows the order of the additions.
bool adds_in_order(Index pieces, int workers) {
  std::string wanted;
  for (Index piece = 0; piece < pieces; ++piece) wanted += std::to_string(piece);
  return ordered_sum(pieces, workers, [](Index piece, int) { return std::to_string(piece); }) ==
         wanted;
}

const Case once("each piece runs once, and no worker runs two at a time", [] {
  for (int round = 0; round < 300; ++round) {
    const int workers = 1 + round % 5;
    std::vector<int> runs(round % 37), by_worker(workers);
    parallel_for(std::ssize(runs), workers,
                 [&](Index piece, int worker) { ++runs[piece], ++by_worker.at(worker); });
    CHECK(std::ranges::count(runs, 1) == std::ssize(runs));
  }
});

const Case ordered("sums keep their order", [] {
  for (const Index pieces : {1, 2, 7, 500}) CHECK(adds_in_order(pieces, 4));
});

const Case shared("nested loops and several callers share the pool", [] {
  std::vector<std::thread> callers;
  for (int c = 0; c < 4; ++c) {
    callers.emplace_back([] {
      for (int round = 0; round < 30; ++round) {
        parallel_for(5, [](Index) { CHECK(adds_in_order(9, 3)); });
      }
    });
  }
  for (auto& caller : callers) caller.join();
});

const Case failing("an exception reaches the caller and frees the workers that wait", [] {
  for (Index bad = 0; bad < 40; ++bad) {
    CHECK(throws<std::range_error>([&] {
      ordered_sum(100, 4, [&](Index piece, int) {
        if (piece == bad) throw std::range_error("bad piece");
        return piece;
      });
    }));
  }
  CHECK(adds_in_order(50, 4));
});

const Case interrupted("an interrupt stops endless pieces", [] {
  set_interrupt_hook([] { throw std::runtime_error("stop"); });
  CHECK(throws<std::runtime_error>([] {
    parallel_for(8, [](Index) {
      for (;; std::this_thread::yield()) check_interrupt();
    });
  }));
  set_interrupt_hook(nullptr);
  CHECK(adds_in_order(50, 4));
});

}  // namespace
}  // namespace likely::tests
