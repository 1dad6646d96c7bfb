#pragma once

#include <coroutine>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <variant>

namespace belfry {

// A result that comes later, for one thread. A coroutine that returns a Future starts at once, and
// can wait for others, so that a call of several steps reads from first step to last:
//
//   Future<absl::Status> Revoke() {
//     const absl::Status stored = co_await Store();
//     if (!stored.ok()) co_return stored;
//     co_return co_await TellOtherBrokers();
//   }
//
// A waiting coroutine is resumed inside the callback that it waits for. If that callback is dropped
// instead, as when the broker stops, the coroutine is destroyed, and so are those that wait for it.
//
// Each Future costs allocations, so the path that delivers events uses none. Give a lambda or an
// aggregate a name before using it in a co_await expression: GCC 12 destroys such temporaries
// twice.
template <typename T>
class [[nodiscard]] Future {
  struct Result {
    void Set(T arrived) {
      if (consumer) return std::exchange(consumer, nullptr)(std::move(arrived));
      value.emplace(std::move(arrived));
    }

    std::optional<T> value;
    std::function<void(T)> consumer;
  };

 public:
  // A Future whose result is there already.
  static Future Ready(T value) { co_return std::move(value); }

  // Calls `start` with `arguments` and a callback, whose own arguments become the result.
  template <typename Start, typename... Arguments>
  static Future FromCallback(Start&& start, Arguments&&... arguments) {
    const auto result = std::make_shared<Result>();
    std::invoke(
        std::forward<Start>(start), std::forward<Arguments>(arguments)...,
        [result](auto&&... value) { result->Set(T(std::forward<decltype(value)>(value)...)); });
    return Future(result);
  }

  // Calls `consumer` with the result, at once if it is there already.
  void Then(std::function<void(T)> consumer) && {
    const std::shared_ptr<Result> result = std::move(result_);
    if (std::optional<T>& value = result->value) return consumer(*std::move(value));
    result->consumer = std::move(consumer);
  }

  // The rest is what the language asks of a coroutine's return type.
  // NOLINTBEGIN(readability-identifier-naming)
  struct promise_type {
    Future get_return_object() { return Future(result); }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_value(T value) { result->Set(std::move(value)); }
    void unhandled_exception() { std::terminate(); }

    std::shared_ptr<Result> result = std::make_shared<Result>();
  };

  class Awaiter {
   public:
    explicit Awaiter(std::shared_ptr<Result> result) : result_(std::move(result)) {}

    bool await_ready() {
      value_ = std::move(result_->value);
      return value_.has_value();
    }
    // From here on the consumer owns the coroutine, and only the producer owns the consumer.
    void await_suspend(std::coroutine_handle<> coroutine) {
      const std::shared_ptr<Result> result = std::move(result_);
      result->consumer = [this, owner = std::make_shared<Suspended>(coroutine)](T value) {
        value_.emplace(std::move(value));
        std::exchange(owner->coroutine, nullptr).resume();
      };
    }
    T await_resume() { return *std::move(value_); }  // NOLINT(bugprone-unchecked-optional-access)

   private:
    struct Suspended {
      explicit Suspended(std::coroutine_handle<> handle) : coroutine(handle) {}
      ~Suspended() {
        if (coroutine) coroutine.destroy();
      }
      std::coroutine_handle<> coroutine;
    };

    std::shared_ptr<Result> result_;
    std::optional<T> value_;
  };
  // NOLINTEND(readability-identifier-naming)

  Awaiter operator co_await() && { return Awaiter(std::move(result_)); }

 private:
  explicit Future(std::shared_ptr<Result> result) : result_(std::move(result)) {}

  std::shared_ptr<Result> result_;
};

// For a callback that takes no arguments.
using Signal = Future<std::monostate>;

}  // namespace belfry
