#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "common/base/clock.h"
#include "google/protobuf/message_lite.h"

namespace belfry {

// The items that wait to be sent in one direction of a link, already encoded and grouped into gRPC
// messages. ConnectRequest and ConnectResponse both have `repeated items = 1`, so encoded items
// laid end to end form a valid message.
class ItemQueue {
 public:
  struct Message {
    std::string bytes;
    uint64_t weight = 0;
    Time begun = Clock::now();  // When its first item was pushed.
  };

  // Replaces `out` with the encoding of `item` as an element of `items`. One encoding can be pushed
  // onto any number of queues.
  static void Encode(const google::protobuf::MessageLite& item, std::string& out);

  // Appends an item. Its weight, which flow control counts, is its size plus `extra_weight`.
  void Push(std::string_view encoded, uint64_t extra_weight = 0);
  void Push(const google::protobuf::MessageLite& item);

  // Removes the oldest message. The queue must not be empty.
  Message Pop();

  bool empty() const { return messages_.empty(); }
  size_t bytes() const { return bytes_; }
  uint64_t weight() const { return weight_; }

 private:
  std::deque<Message> messages_;
  std::string scratch_;
  size_t bytes_ = 0;
  uint64_t weight_ = 0;
};

}  // namespace belfry
