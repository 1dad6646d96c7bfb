#include "broker/sockets/commands/link_dispatcher.h"

#include <utility>

namespace belfry {

LinkDispatcher::LinkDispatcher(const Parts& parts) : parts_(parts) {
  parts.peers.OnNotice(v1::PeerItem::kLinked, [this](BrokerId, const v1::PeerItem& notice) {
    parts_.downlinks.Supersede(notice.linked());
  });
}

void LinkDispatcher::AddGateway(const v1::GatewayHello& hello, std::function<void()> on_change) {
  parts_.downlinks.Add(hello.boot_id(), hello.window(), std::move(on_change));
  parts_.receipts.AddGateway(hello.boot_id(), hello.workers());
  v1::PeerItem notice;
  *notice.mutable_linked() = hello;
  parts_.peers.NotifyAll(notice);
}

void LinkDispatcher::Handle(const v1::GatewayHello& gateway,
                            const std::shared_ptr<const v1::Up>& item) {
  const ConnectionId id{gateway.boot_id(), item->connection()};
  // A gateway that restores a socket sends its commands without waiting for the answer to its open.
  if (parts_.opener.IsOpening(id)) {
    return parts_.opener.AfterOpening(id, [this, gateway, item] { Handle(gateway, item); });
  }
  switch (item->kind_case()) {
    case v1::Up::kCredit:
      parts_.downlinks.Credit(id.gateway, item->credit());
      return parts_.scheduler.Resume();
    case v1::Up::kReceipt:
      return parts_.receipts.Receive(id.gateway, item->receipt());
    case v1::Up::kMintTicket:
      return parts_.opener.MintTicket(id, item);
    case v1::Up::kOpen:
      return parts_.opener.Open(id, item, gateway.max_connections_per_user());
    case v1::Up::kCommands:
      return parts_.commands.Add(id, {item, &item->commands()});
    case v1::Up::kClose:
      return parts_.commands.Close(id, item->close().reason());
    case v1::Up::kHello:
    case v1::Up::KIND_NOT_SET:
      return;
  }
}

void LinkDispatcher::DropGateway(uint64_t gateway) {
  parts_.downlinks.Remove(gateway);
  parts_.opener.DropGateway(gateway);
  {
    AfterReply after_closes;
    for (const ConnectionId id : parts_.registry.ConnectionsOn(gateway)) {
      parts_.sockets.Close(id, "gateway_lost", after_closes);
    }
  }
  parts_.receipts.DropGateway(gateway);
  parts_.scheduler.Resume();
}

}  // namespace belfry
