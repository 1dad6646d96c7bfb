#pragma once

#include <memory>

namespace belfry {

// Counts work that a program should finish before it exits. For any thread.
class Busy {
 public:
  // The work lasts while a copy of this does.
  using Token = std::shared_ptr<void>;

  Token Hold() const { return anchor_; }
  bool idle() const { return anchor_.use_count() == 1; }

 private:
  Token anchor_ = std::make_shared<char>();
};

}  // namespace belfry
