// Bugs to plant, one for each rule of the checker. `only` names the parts that the campaign breaks.

export const BUGS = [
  {
    rule: "duplicate",
    file: "broker/publish/publisher.cc",
    good: "parts_.downlinks.Send(gateway, encoded_, factor * count);",
    bad: "for (int n = published_ % 500 ? 1 : 2; n > 0; --n) $&",
  },
  {
    rule: "reordered",
    file: "broker/services/publish_calls.cc",
    good: "if (status.ok()) bus_.publisher.Send(draft_);",
    bad: `if (status.ok() && next_ == 0) {
      bus_.clock.After({}, [&bus = bus_, late = draft_]() mutable { bus.publisher.Send(late); });
    } else $&`,
  },
  {
    rule: "lost in silence",
    file: "gateway/session/subscriptions.cc",
    good: "if (std::exchange(state.suspended, false)) {",
    bad: "if (std::exchange(state.suspended, false) && topic.empty()) {",
    brokers: 3,
    only: "gateway",
  },
  {
    rule: "lost in silence",
    file: "broker/cluster/cluster.cc",
    good: "if (confirmed.missed()) OnMissed();",
    bad: "",
    brokers: 3,
    only: "NATS",
  },
  {
    rule: "delivered after a revoke",
    file: "broker/cluster/removal_log.cc",
    good: "const bool applied = read_back && std::ranges::all_of(others_, has_applied);",
    bad: "const bool applied = read_back;",
    brokers: 3,
    only: "NATS",
  },
  {
    rule: "rewound in silence",
    file: "broker/cluster/lease.cc",
    good: "losses_counter_.Increment();\n  hooks_.waiting(",
    bad: "void(",
    brokers: 3,
    only: "rewind",
  },
  {
    rule: "delivered outside a subscription",
    file: "gateway/session/subscriptions.cc",
    good: "fanout_.Leave(recipient_, topic);\n  held_.erase(topic);",
    bad: "held_.find(topic)->second.missed = false;",
  },
  {
    rule: "notification lost",
    file: "broker/inbox/notifier.cc",
    good: "created.ok() ? absl::StatusOr<uint32_t>((*created)[i]) : created.status()",
    bad: "created.ok() ? (*created)[i] : 1",
    only: "PostgreSQL",
  },
  {
    rule: "notification doubled",
    file: "broker/inbox/store.cc",
    good: "DropRepeats(tx, notices, deliveries);",
    bad: "if (notices.empty()) $&",
  },
  {
    rule: "badge wrong",
    file: "broker/inbox/store.cc",
    good: "unread = i.unread + excluded.unread,",
    bad: "unread = i.unread + excluded.unread + (random() < 0.3)::int,",
  },
  {
    rule: "poke lost",
    file: "broker/inbox/store.cc",
    good: "if (!bus.publisher.Wanted(topic)) return;",
    bad: "if (bus.publisher.Wanted(topic)) return;",
    only: "PostgreSQL",
  },
  {
    rule: "registry not empty",
    file: "broker/sockets/commands/link_dispatcher.cc",
    good: "Close(id, reason);\n        parts_",
    bad: "if (id.number % 5 != 0) $&",
    only: "PostgreSQL",
  },
];
