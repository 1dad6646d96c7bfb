#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "belfry/v1/link.pb.h"
#include "broker/cluster/leadership.h"
#include "broker/gateways/downlinks.h"
#include "broker/server/method_table.h"
#include "broker/sockets/commands/link_dispatcher.h"
#include "common/rpc/loop.h"

namespace belfry {

// Serves belfry.v1.Link, less CallInbox. It moves items between each gateway's stream and the bus,
// and ends a link that is silent, full or replaced.
class LinkService {
 public:
  struct Parts {
    LinkDispatcher& dispatcher;
    Downlinks& downlinks;
    const Leadership& leadership;
    Loop& loop;
  };

  // What the broker's hello tells each gateway.
  struct Features {
    size_t max_event_bytes;
    uint32_t retention_days;
    bool inbox;
    bool joined;
  };

  LinkService(MethodTable& table, const Parts& parts, const Features& features);

  // Ends every link, for a broker that has stopped serving.
  void EndAll(std::string_view why);

 private:
  class LinkStream;

  Parts parts_;
  v1::Down greeting_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<LinkStream>> linked_;  // By the gateway's boot id.
};

}  // namespace belfry
