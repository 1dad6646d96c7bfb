#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "belfry/v1/link.pb.h"
#include "broker/cluster/peers.h"
#include "broker/gateways/downlinks.h"
#include "broker/gateways/receipts.h"
#include "broker/publish/publish_scheduler.h"
#include "broker/sockets/commands/command_queue.h"
#include "broker/sockets/registry/registry.h"
#include "broker/sockets/socket_opener.h"
#include "broker/sockets/sockets.h"

namespace belfry {

// The bus's end of the gateways' links. It hands each item that a gateway sends to the part that
// deals with it, and releases all that a gateway held when its link ends.
class LinkDispatcher {
 public:
  struct Parts {
    const Registry& registry;
    Sockets& sockets;
    SocketOpener& opener;
    CommandQueue& commands;
    Downlinks& downlinks;
    Receipts& receipts;
    PublishScheduler& scheduler;
    Peers& peers;
  };

  explicit LinkDispatcher(const Parts& parts);

  // `on_change` is as for Downlinks::Add.
  void AddGateway(const v1::GatewayHello& hello, std::function<void()> on_change);
  // `gateway` is the hello of the link that `item` came on.
  void Handle(const v1::GatewayHello& gateway, const std::shared_ptr<const v1::Up>& item);
  void DropGateway(uint64_t gateway);

 private:
  Parts parts_;
};

}  // namespace belfry
