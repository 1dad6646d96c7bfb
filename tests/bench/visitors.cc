#include "tests/bench/visitors.h"

#include <sys/epoll.h>
#include <unistd.h>
#include <array>
#include <map>
#include <span>
#include <stdexcept>

#include "tests/bench/tcp.h"

namespace belfry::bench {
namespace {

class Visitor {
 public:
  Visitor(const Workload& workload, uint32_t number)
      : workload_(workload), number_(number), tcp_(workload.subscribe_at) {
    tcp_.RequestUpgrade("/api/rt/ws", workload.Authorization(workload.sockets() + number));
  }

  int fd() const { return tcp_.fd(); }

  // Returns whether the visit is over.
  bool OnReadable() {
    const uint32_t topics = workload_.topics_per_socket;
    if (!std::exchange(upgraded_, true)) {
      tcp_.AwaitUpgrade();
      for (uint32_t i = 0; i < topics; ++i) {
        tcp_.WriteMessage(workload_.SubscribeRequest(number_ * topics + i));
      }
      return false;
    }
    heard_ += tcp_.ReadUntil("}");
    if (heard_.find(R"("error")") != std::string::npos) throw std::runtime_error(heard_);
    return Count(heard_, R"("subscribed")") == topics;
  }

 private:
  const Workload& workload_;
  uint32_t number_;
  Tcp tcp_;
  bool upgraded_ = false;
  std::string heard_;
};

}  // namespace

uint64_t Visit(const Workload& workload, double per_second, Time end) {
  constexpr size_t kMaxUnderWay = 1000;
  const Time start = Clock::now();
  const auto due = [&] {
    return per_second * std::chrono::duration<double>(std::min(Clock::now(), end) - start).count();
  };
  const int epoll = epoll_create1(0);
  std::map<uint32_t, Visitor> visitors;
  uint32_t begun = 0;
  while (!visitors.empty() || (per_second > 0 && Clock::now() < end)) {
    for (; Clock::now() < end && begun < due() && visitors.size() < kMaxUnderWay; ++begun) {
      epoll_event interest{.events = EPOLLIN, .data = {.u32 = begun}};
      const Visitor& visitor = visitors.try_emplace(begun, workload, begun).first->second;
      epoll_ctl(epoll, EPOLL_CTL_ADD, visitor.fd(), &interest);
    }
    std::array<epoll_event, 256> ready{};
    const int count = epoll_wait(epoll, ready.data(), ready.size(), /*timeout=*/2);
    for (const epoll_event& event : std::span(ready).first(std::max(count, 0))) {
      const uint32_t number = event.data.u32;
      if (visitors.at(number).OnReadable()) visitors.erase(number);
    }
    if (Clock::now() > end + std::chrono::seconds(10)) throw std::runtime_error("a visit hangs");
  }
  close(epoll);
  return begun;
}

}  // namespace belfry::bench
