#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "gateway/websocket/frame_bounds.h"
#include "gateway/websocket/message_reader.h"
#include "gateway/worker/client_transport.h"

namespace belfry {

// The transport for a WebSocket (RFC 6455) whose handshake is done. A borrowed MessageReader
// decodes the client's frames, and produces the Pongs and the answer to a Close.
class WebSocket final : public ClientTransport, private MessageReader::Borrower {
 public:
  // `unread` is the input that the HTTP server read beyond the upgrade request.
  WebSocket(TcpStream stream, std::string unread, MailboxBudget budget, ReaderPool& readers)
      : ClientTransport(std::move(stream), std::move(unread), budget), readers_(readers) {}

  void ReadMessage() override;
  void SendKeepalive() override;

 private:
  void StartReading() override { OnNeedsInput(); }
  std::string EncodeClose(uint16_t code, std::string_view reason) const override;

  void OnNeedsInput() override;
  void OnReply(std::string_view frame) override;
  void OnMessage(std::string_view payload, bool binary) override { PassOn(payload, binary); }
  void OnEnd(CloseReason reason) override { OnPeerEnded(reason); }

  // Calls FeedReader when the socket is ready. Between messages, it first returns the reader.
  void AwaitInput(TcpSocket::wait_type wait);
  void FeedReader();
  // Delays further reading for a number of frames that are not messages, such as Pings. The session
  // limits only messages, so this is what slows a flood of anything else.
  void Throttle(uint32_t frames);

  ReaderPool& readers_;
  std::shared_ptr<MessageReader> reader_;  // Null while the socket is idle.
  FrameBounds bounds_;
  Time throttled_until_;
};

}  // namespace belfry
