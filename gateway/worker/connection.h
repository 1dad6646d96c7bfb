#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "common/net/net.h"
#include "gateway/fanout/pacer.h"
#include "gateway/fanout/recipient.h"
#include "gateway/link/flow_control.h"
#include "gateway/session/session.h"
#include "gateway/worker/client_transport.h"

namespace belfry {

class Connection;

// What the connections of one worker share.
struct ConnectionContext {
  Duration keepalive;
  Duration write_timeout;
  SessionHost& sessions;
  Pacer& pacer;
  ProgressFlag& progress;
  // Called when a delivery has left bytes in a mailbox.
  std::function<void()> on_backlog;
  // The connections that have changed, and whose Review is due at the end of the turn.
  std::vector<Connection*> to_review;
};

// Joins one client's session to its transport, and keeps the deadlines of both on one timer.
//
// Whatever happens to a connection only marks it for review. Review is called after the turn's
// frames have gone out, and is the one place where a connection starts to close or is given up.
class Connection final : public Recipient, private TransportObserver {
 public:
  // `number`, `who` and `gaps` are as for Session. `encoder` must suit the transport's protocol.
  Connection(ConnectionContext& context, std::shared_ptr<ClientTransport> transport,
             FrameEncoder& encoder, uint64_t number, const v1::Principal& who, bool gaps);

  // Starts reading from the client.
  void Start() { transport_->Start(*this); }

  // Returns the session, and marks the connection for review because the caller will change it.
  Session& MutableSession();

  // Acts on whatever has changed. Returns false once the transport has closed, after which the
  // connection may be destroyed as soon as the Fanout has been flushed again.
  bool Review();

  // Handles the message that was held while its user had too many requests unanswered, if any.
  void HandleHeldMessage();

  // Resets the connection to free its mailbox. It is safe to call inside Fanout::Flush.
  void Shed();

  uint64_t number() const { return session_.number(); }
  size_t unsent_bytes() const { return mailbox().size(); }
  CloseReason close_reason() const {
    return session_.ended().value_or(CloseReason::kConnectionLost);
  }

 private:
  struct HeldMessage {
    std::string payload;
    bool binary;
  };

  bool Admit(size_t bytes) override;
  void Deliver(std::string_view frames) override;
  void DeliverReserved(std::string_view frames) override { transport_->WriteReserved(frames); }
  void OnDropped(std::string_view topic) override { session_.OnDropped(topic); }

  void OnMessage(std::string_view payload, bool binary) override;
  void OnChange() override;

  Mailbox& mailbox() const { return transport_->mailbox(); }
  void Handle(std::string_view payload, bool binary);
  void ReviewMailbox(Time now);
  void ReviewEnd(CloseReason reason, Time now);
  Time NextDeadline(Time now) const;
  void OnTimer();

  ConnectionContext& context_;
  std::shared_ptr<ClientTransport> transport_;
  bool marked_ = false;  // Whether the connection is in ConnectionContext::to_review.
  bool reading_paused_ = false;
  bool shed_ = false;
  Session session_;
  std::unique_ptr<HeldMessage> held_;  // While there is one, the transport is not read.
  Timer timer_;
  Time next_keepalive_;
  Time hang_up_at_ = kNever;  // When to stop waiting for the peer to finish closing.
  Time unpaced_until_;        // Bursts are not paced for a mailbox that has overflowed lately.
};

}  // namespace belfry
