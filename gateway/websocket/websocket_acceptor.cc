#include "gateway/websocket/websocket_acceptor.h"

#include <memory>
#include <utility>

#include "gateway/websocket/handshake.h"
#include "gateway/websocket/websocket.h"

namespace belfry {

WebSocketAcceptor::WebSocketAcceptor(Worker& worker)
    : worker_(worker),
      readers_(worker.executor(), [&worker] { return worker.max_message_bytes(); }) {}

void WebSocketAcceptor::Accept(Upgrade upgrade, std::string_view subprotocol,
                               const v1::Down& opened, bool gaps) {
  auto socket = std::make_shared<WebSocket>(std::move(upgrade.stream), std::move(upgrade.unread),
                                            worker_.mailbox_budget(), readers_);
  socket->WriteReserved(HandshakeResponse(upgrade.request, subprotocol));
  worker_.Adopt(opened, gaps, std::move(socket), encoder_);
}

}  // namespace belfry
