#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "tests/bench/schedule.h"
#include "tests/bench/tcp.h"
#include "tests/bench/workload.h"

namespace belfry::bench {

// All of a workload's sockets. They check every delivery, and throw at the first that is missing,
// repeated or out of order, and when a socket closes.
class Subscribers {
 public:
  // Returns once every socket has signed in and, unless the source is kPresence, subscribed.
  explicit Subscribers(const Workload& workload);
  ~Subscribers();

  // Reads what has arrived, waiting up to `patience` for it. False if nothing did.
  bool Poll(std::chrono::milliseconds patience);

  void Send(uint32_t socket, std::string_view text) const {
    sockets_[socket].tcp.WriteMessage(text);
  }
  void Subscribe(uint32_t socket) const;

  // From now on it tells `schedule` of each delivery.
  void TimeBy(Schedule& schedule) { schedule_ = &schedule; }

  uint64_t delivered() const { return delivered_; }
  uint64_t gaps() const { return gaps_; }

 private:
  struct SubscriberSocket {
    Tcp tcp;
    std::vector<uint32_t> topics;
    // The next event is for `topics[place]`, in the round of events that begins with `first`.
    uint32_t place = 0;
    uint32_t first = 0;
    std::vector<uint32_t> rounds;  // The next from each member of its room.
    std::string partial_frame;
    std::string partial_nats;  // NATS's messages do not line up with its frames.

    SubscriberSocket(const std::string& address, std::vector<uint32_t> held)
        : tcp(address), topics(std::move(held)) {}
  };

  // For each of the sockets from `first` up to `end`.
  std::vector<std::string> Credentials(uint32_t first, uint32_t end) const;
  void SignIn(uint32_t first, uint32_t end) const;
  void Read(SubscriberSocket& socket);
  // These return what is left of `bytes` after the last whole frame or message.
  std::string_view TakeFrames(SubscriberSocket& socket, std::string_view bytes);
  std::string_view TakeNats(SubscriberSocket& socket, std::string_view bytes);
  void Check(SubscriberSocket& socket, std::string_view message);
  uint32_t TakeExpected(SubscriberSocket& socket, std::string_view message) const;

  const Workload& workload_;
  int epoll_;
  std::deque<SubscriberSocket> sockets_;
  std::vector<char> buffer_;
  size_t stamp_offset_ = 0;
  uint64_t delivered_ = 0;
  uint64_t gaps_ = 0;
  Schedule* schedule_ = nullptr;
  Time read_at_;
};

}  // namespace belfry::bench
