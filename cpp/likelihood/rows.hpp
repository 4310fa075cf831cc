// Observations in memory, and the threaded passes over them.
#pragma once

#include <cstdint>
#include <vector>

#include "likelihood/family.hpp"

namespace likely::likelihood {

inline constexpr Index kPieceRows = 16 * kBlockRows;

// Numbers that the caller owns.
struct Column {
  enum class Type { float64, float32, int64 };
  const void* data = nullptr;
  Index step = 1;
  Type type = Type::float64;

  explicit operator bool() const { return data != nullptr; }
  // Calls `use` with the data as a pointer of their own type.
  template <class Use>
  auto visit(Use&& use) const {
    if (type == Type::float64) return use(static_cast<const double*>(data));
    if (type == Type::float32) return use(static_cast<const float*>(data));
    return use(static_cast<const std::int64_t*>(data));
  }
  double operator[](Index row) const {
    return visit([&](const auto* values) { return static_cast<double>(values[row * step]); });
  }
  // Up to kBlockRows values, padded to whole packs: in place if they can be, or else in `scratch`.
  const double* read(Index begin, Index count, double* scratch) const;
};

// A row of weight 0 is left out, whatever its value.
struct Batch {
  Index size = 0;
  Column x{}, weights{};
  const bool* censored = nullptr;
  // A value lies above x and at most at `upper`, unless the two are equal. It could only have been
  // observed above `truncated`.
  Column upper{}, truncated{};

  // A finite value that stands for the row.
  double point(Index row) const;
};

// Rows spread evenly over a batch, all of positive weight.
class Sample {
 public:
  Sample(const Batch& batch, Index most);
  Batch batch() const;

 private:
  std::vector<double> x_, weights_, upper_, truncated_;
  std::vector<char> censored_;
};

Summary summarise(const Family& family, const Frame& frame, const Batch& batch);
Terms evaluate(const Family& family, const Parameters& parameters, const Batch& batch);

// The score of each row for one unit of weight, by rows, in the coordinates of family.hpp.
void row_scores(const Family& family, const Parameters& parameters, const Batch& batch,
                double* out);

// out[i] = function(x[i]). A parameter comes from its column, where it has one.
void apply(const Family& family, Function function, const Parameters& parameters,
           const std::array<Column, kMostParameters>& columns, Column x, Index size, double* out);

// All that a fit asks of its data. Each pass adds the pieces of however many batches there are.
class Rows {
 public:
  virtual ~Rows() = default;
  // Rows to start from: all of them, if they are at hand.
  virtual Batch pilot() = 0;
  virtual Summary summarise(const Family& family, const Frame& frame) = 0;
  virtual Terms evaluate(const Family& family, const Parameters& parameters) = 0;
};

class BatchRows final : public Rows {
 public:
  explicit BatchRows(const Batch& batch) : batch_(batch) {}

  Batch pilot() override { return batch_; }
  Summary summarise(const Family& family, const Frame& frame) override {
    return likelihood::summarise(family, frame, batch_);
  }
  Terms evaluate(const Family& family, const Parameters& parameters) override {
    return likelihood::evaluate(family, parameters, batch_);
  }

 private:
  Batch batch_;
};

}  // namespace likely::likelihood
