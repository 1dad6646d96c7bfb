#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/http_server.h"
#include "gateway/fanout/mailbox.h"
#include "gateway/session/close_reason.h"
#include "gateway/session/transport.h"

namespace belfry {

// RFC 6455 for one socket. Beast does the handshake, the reading, pongs and closing. Its writes
// and ours all pass through the mailbox, whole frames in order, and nothing follows a Close.
//
// The subclass owns every deadline.
class WebSocket : public std::enable_shared_from_this<WebSocket> {
 public:
  virtual ~WebSocket();

 protected:
  enum class State : uint8_t {
    kOpening,  // Frames wait in the mailbox, behind the handshake.
    kOpen,
    kClosing,    // A Close is in the mailbox, and Beast awaits the peer's.
    kFlushing,   // The protocol is over. The mailbox is being emptied.
    kLingering,  // All is sent. Input is dropped until the peer hangs up.
    kClosed,
  };

  WebSocket(Stream stream, std::string unread, size_t mailbox_bytes, size_t& all_mailboxes);

  // A whole message. The next is not read until ReadMessage is called.
  virtual void OnMessage(std::string_view payload, bool binary) = 0;
  // Something that the accessors below report has changed. It must not call back in.
  virtual void OnChange() = 0;

  // Answers `request`, then reads the first message.
  void Accept(const HttpRequest& request, std::string_view subprotocol, size_t max_message_bytes);
  void ReadMessage();

  // Whole frames. They are dropped once a Close has been written.
  void WriteAdmitted(std::string_view frames);
  void WriteReserved(std::string_view frames);
  void Flush();

  // Starts the closing handshake. The state must be kOpen.
  void Close(uint16_t code, std::string_view reason);
  // Ends the TCP connection now.
  void Drop();

  State state() const { return state_; }
  Mailbox& mailbox() { return mailbox_; }
  const Mailbox& mailbox() const { return mailbox_; }
  Executor executor() { return transport_.executor(); }
  Time blocked_since() const { return transport_.blocked_since(); }
  Time last_heard() const { return last_heard_; }
  // Set once the peer has ended the protocol, by a Close, a fault or hanging up.
  std::optional<CloseReason> peer_ended() const { return peer_ended_; }

 private:
  class Outbox;
  struct Protocol;

  void OnRead(ErrorCode error, size_t bytes);
  // The session limits messages. These slow a peer that sends a flood of anything else: control
  // frames, or fragments that are tiny or empty.
  void Charge(Duration cost);
  Duration PauseBeforeRead();
  void WriteForBeast(std::string_view bytes);
  void AfterWrite();
  void Finish(CloseReason reason);
  void Linger();

  Transport transport_;
  Mailbox mailbox_;
  std::unique_ptr<Protocol> protocol_;
  // Most messages fit in `first_bytes_`, so an idle socket needs no buffer on the heap. A longer
  // one moves to `message_`, which holds the handshake's answer before that.
  std::array<char, 384> first_bytes_{};
  std::string message_;
  size_t message_size_ = 0;
  Time last_heard_ = Clock::now();
  Time paid_until_;
  uint8_t fruitless_reads_ = 0;
  std::optional<CloseReason> peer_ended_;
  State state_ = State::kOpening;
  bool awaiting_writable_ = false;
};

}  // namespace belfry
