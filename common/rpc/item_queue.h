#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "google/protobuf/message_lite.h"

namespace belfry {

// Items waiting for one direction of a link, already encoded and cut into messages. Both link
// messages are `repeated items = 1`, so encoded items laid end to end form a message.
class ItemQueue {
 public:
  struct Batch {
    std::string bytes;
    uint64_t weight = 0;
    Time begun = Clock::now();
  };

  // Replaces `out` with `item` as it stands in a message. One encoding serves any number of queues.
  static void Encode(const google::protobuf::MessageLite& item, std::string& out);

  // An item weighs its own bytes plus `extra_weight`.
  void Push(std::string_view encoded, uint64_t extra_weight = 0);
  void Push(const google::protobuf::MessageLite& item);

  // The queue must not be empty.
  Batch Pop();

  bool empty() const { return batches_.empty(); }
  size_t bytes() const { return bytes_; }
  uint64_t weight() const { return weight_; }

 private:
  std::deque<Batch> batches_;
  std::string scratch_;
  size_t bytes_ = 0;
  uint64_t weight_ = 0;
};

}  // namespace belfry
