#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "common/net/tcp_stream.h"
#include "gateway/fanout/mailbox.h"
#include "gateway/session/close_reason.h"

namespace belfry {

// The stages of a transport's life, in order.
enum class TransportState : uint8_t {
  kOpen,
  kClosing,    // The last frame has been written, and the peer's answer to it is awaited.
  kFlushing,   // The protocol is over, and the mailbox is being emptied.
  kLingering,  // Everything is sent. Input is discarded until the peer hangs up.
  kClosed,
};

// The size of one mailbox, and the worker's count of the bytes in all of its mailboxes.
struct MailboxBudget {
  size_t limit;
  size_t& total;
};

// Receives what happens on a ClientTransport.
class TransportObserver {
 public:
  // A message has arrived. The transport reads no other until ReadMessage is called.
  virtual void OnMessage(std::string_view payload, bool binary) = 0;
  // The transport's state or its mailbox has changed. This must not call back into the transport.
  virtual void OnChange() = 0;

 protected:
  ~TransportObserver() = default;
};

// Carries one client's frames over TCP or TLS, without ever blocking.
//
// This class has what all protocols share: every write passes through the mailbox as whole frames
// in order, and the connection ends without losing the last of them. A subclass, such as WebSocket,
// adds one protocol's reading, keepalive and closing frame. Deadlines are left to the owner.
//
// Pending I/O keeps a transport alive, so it must be held in a shared_ptr.
class ClientTransport : public std::enable_shared_from_this<ClientTransport>,
                        private Mailbox::ByteSink {
 public:
  virtual ~ClientTransport() = default;

  // Starts reading the first message. `observer` is never called after the change to kClosed.
  void Start(TransportObserver& observer);
  // Starts reading the next message. Call it once after each OnMessage.
  virtual void ReadMessage() = 0;
  // Writes a frame that keeps the connection from looking idle.
  virtual void SendKeepalive() = 0;

  // These write whole frames, as the mailbox's methods of the same names do. They do nothing unless
  // the state is kOpen.
  void WriteAdmitted(std::string_view frames);
  void WriteReserved(std::string_view frames);
  // Sends as much of the mailbox as the kernel takes.
  void Flush();

  // Tells the client why the connection ends, unless it is already closing.
  void Close(uint16_t code, std::string_view reason) { WriteLast(EncodeClose(code, reason)); }
  // Ends the TCP connection now, and discards the mailbox.
  void Drop();

  TransportState state() const { return state_; }
  Mailbox& mailbox() { return mailbox_; }
  Executor executor() { return stream_.get_executor(); }
  // Returns since when the kernel has taken none of the waiting bytes, or kNever if none wait.
  Time blocked_since() const { return blocked_since_; }
  Time last_heard() const { return last_heard_; }
  // Returns how the peer ended the protocol, if it has: by closing, by a fault or by hanging up.
  std::optional<CloseReason> peer_ended() const { return peer_ended_; }

 protected:
  // Receive returns `unread` before anything from `stream`.
  ClientTransport(TcpStream stream, std::string unread, MailboxBudget budget);

  virtual void StartReading() = 0;
  // Returns the protocol's frame that tells the client why the connection ends.
  virtual std::string EncodeClose(uint16_t code, std::string_view reason) const = 0;

  TcpStream::IoResult Receive(asio::mutable_buffer space);
  // Returns whether there is buffered input, which waiting on the socket would not reveal.
  bool has_input() const { return unread_ != nullptr || stream_.has_input(); }
  template <typename Handler>
  void Await(TcpSocket::wait_type wait, Handler&& handler) {
    stream_.socket().async_wait(wait, std::forward<Handler>(handler));
  }

  // Records that the peer has shown a sign of life.
  void NoteHeard() { last_heard_ = Clock::now(); }
  // Hands a message to the observer.
  void PassOn(std::string_view payload, bool binary);
  // Writes a frame that nothing may follow, and enters kClosing.
  void WriteLast(std::string_view frame);
  // Enters kFlushing, because nothing more will be read from the peer.
  void OnPeerEnded(CloseReason reason);

 private:
  // On a broken connection this takes every byte, and the next read reports the fault.
  size_t Send(std::span<const std::string_view> pieces) final;

  void NotifyChange();
  void AfterWrite();
  void Linger();

  TcpStream stream_;
  Mailbox mailbox_;
  std::unique_ptr<std::string> unread_;    // Null if there is none, which is usual.
  TransportObserver* observer_ = nullptr;  // Null before Start, and once closed.
  Time blocked_since_ = kNever;
  Time last_heard_ = Clock::now();
  std::optional<CloseReason> peer_ended_;
  TransportState state_ = TransportState::kOpen;
  bool awaiting_writable_ = false;
};

}  // namespace belfry
