#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/fanout/mailbox.h"
#include "gateway/session/frame_bounds.h"
#include "gateway/session/message_reader.h"
#include "gateway/session/transport.h"

namespace belfry {

// RFC 6455 for one socket. A borrowed MessageReader does the reading, and makes the pongs and the
// answer to a Close. All writes pass through the mailbox, whole frames in order, and nothing
// follows a Close.
//
// The subclass owns every deadline. After each OnMessage, it calls ReadMessage when it wants more.
class WebSocket : public std::enable_shared_from_this<WebSocket>,
                  protected MessageReader::Borrower {
 public:
  virtual ~WebSocket() = default;

 protected:
  enum class State : uint8_t {
    kOpen,
    kClosing,    // A Close is in the mailbox, and the peer's is awaited.
    kFlushing,   // The protocol is over. The mailbox is being emptied.
    kLingering,  // All is sent. Input is dropped until the peer hangs up.
    kClosed,
  };

  WebSocket(Upgrade& upgrade, ReaderPool& readers, size_t mailbox_bytes, size_t& all_mailboxes)
      : transport_(std::move(upgrade.stream), std::move(upgrade.unread)),
        mailbox_(transport_, mailbox_bytes, all_mailboxes),
        readers_(readers) {}

  // Something that the accessors below report has changed. It must not call back in.
  virtual void OnChange() = 0;

  // Answers `request`, then reads the first message.
  void Accept(const HttpRequest& request, std::string_view subprotocol);
  void ReadMessage();

  // Whole frames. They are dropped once a Close has been written.
  void WriteAdmitted(std::string_view frames);
  void WriteReserved(std::string_view frames);
  void Flush();

  // Starts the closing handshake, unless it has begun.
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
  void OnHungry() override;
  void OnReply(std::string_view frame) override;
  void OnEnd(CloseReason reason) override;

  // Calls Receive when that may get further. Meanwhile it holds a reader only within a message.
  void AwaitInput(TcpSocket::wait_type wait);
  void Receive();
  // The session limits messages. This slows a peer that sends a flood of anything else.
  void Charge(uint32_t frames);
  void AfterWrite();
  void Linger();

  Transport transport_;
  Mailbox mailbox_;
  ReaderPool& readers_;
  std::shared_ptr<MessageReader> reader_;
  FrameBounds bounds_;
  Time last_heard_ = Clock::now();
  Time paid_until_;
  std::optional<CloseReason> peer_ended_;
  State state_ = State::kOpen;
  bool awaiting_writable_ = false;
};

}  // namespace belfry
