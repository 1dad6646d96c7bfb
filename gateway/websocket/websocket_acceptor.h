#pragma once

#include <string_view>

#include "belfry/v1/link.pb.h"
#include "common/net/http_server.h"
#include "gateway/websocket/frames.h"
#include "gateway/websocket/message_reader.h"
#include "gateway/worker/worker.h"

namespace belfry {

// Turns HTTP upgrades into WebSocket connections of one worker, and holds what those share. Use it
// on the worker's thread. Destroy it after that thread has ended, and before the worker.
class WebSocketAcceptor {
 public:
  explicit WebSocketAcceptor(Worker& worker);

  // Completes the handshake of a valid upgrade, and gives the connection to the worker. `opened`
  // and `gaps` are as for Worker::Adopt.
  void Accept(Upgrade upgrade, std::string_view subprotocol, const v1::Down& opened, bool gaps);

 private:
  Worker& worker_;
  WebSocketEncoder encoder_;
  ReaderPool readers_;
};

}  // namespace belfry
