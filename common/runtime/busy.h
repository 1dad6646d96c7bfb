#pragma once

#include <memory>

namespace belfry {

// Counts the work that a program should finish before it exits. Thread-safe.
class Busy {
 public:
  // Stands for one piece of work, which counts until the last copy of the token is destroyed. A
  // default-constructed token stands for none.
  class Token {
   public:
    explicit operator bool() const { return counter_ != nullptr; }

   private:
    friend class Busy;
    std::shared_ptr<const char> counter_;  // Only its use count matters.
  };

  Busy() { own_.counter_ = std::make_shared<char>(); }

  Token Hold() const { return own_; }
  bool idle() const { return own_.counter_.use_count() == 1; }

 private:
  Token own_;
};

}  // namespace belfry
