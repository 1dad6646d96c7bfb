#pragma once

#include <cstddef>
#include <cstdint>

#include "belfry/v1/link.pb.h"
#include "common/rpc/item_queue.h"
#include "gateway/fanout/fanout.h"
#include "gateway/jsonrpc/messages.h"
#include "gateway/session/close_reason.h"
#include "gateway/session/user_backlogs.h"

namespace belfry {

struct SessionOptions {
  uint64_t boot_id = 0;
  size_t mailbox_bytes = 0;
  double requests_per_second = 0;
  double publish_bytes_per_second = 0;
};

// The state that the sessions of one worker share. Their output collects here until the worker ends
// its turn: messages for clients in `fanout`, and items for the broker in `outgoing`.
struct SessionHost {
  explicit SessionHost(const SessionOptions& session_options) : options(session_options) {}

  // These queue an item about the socket `connection`. They do nothing while there is no link.
  void ToBroker(uint64_t connection, v1::Up item);
  void ToBroker(uint64_t connection, v1::Commands commands);
  // Tells the broker that the socket has ended.
  void Release(uint64_t connection, CloseReason reason);

  const SessionOptions options;
  Fanout fanout{options.mailbox_bytes};
  RpcParser parser;
  ItemQueue outgoing;
  UserBacklogs backlogs;
  bool linked = false;
};

}  // namespace belfry
