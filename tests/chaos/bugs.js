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
    file: "broker/publish/publish_pipeline.cc",
    good: "if (!removals.empty()) break;",
    bad: `$&
    if (Draft later; source->has_next() && source->TakeNext(later).status.ok()) {
      source->OnPublished(later, Route(later));
    }`,
  },
  {
    rule: "lost in silence",
    file: "gateway/session/held_topics.cc",
    good: "if (std::exchange(state.suspended, false)) {",
    bad: "if (std::exchange(state.suspended, false) && topic.empty()) {",
    brokers: 3,
    only: "gateway",
  },
  {
    rule: "lost in silence",
    file: "broker/cluster/mesh/mesh_routing.cc",
    good: "if (confirmed.missed()) OnMissed();",
    bad: "",
    brokers: 3,
    only: "NATS",
  },
  {
    rule: "delivered after a revoke",
    file: "broker/cluster/lease/stored_removal_log.cc",
    good: "const bool applied = read_back && std::ranges::all_of(others_, has_applied);",
    bad: "const bool applied = read_back;",
    brokers: 3,
    only: "NATS",
  },
  {
    rule: "delivered after a tenant was lost",
    file: "broker/sockets/socket_opener.cc",
    good: "parts_.cut_offs.WithoutLostTenants(*who)",
    bad: "*who",
    only: "gateway",
  },
  {
    rule: "delivered after a logout",
    file: "broker/auth/stored_lockouts.cc",
    good: "cut_offs.Restart(cut_offs_);",
    bad: "cut_offs.Restart(std::vector<CutOffRow>());",
    only: "^broker 0 kill",
  },
  {
    rule: "open after a logout",
    file: "broker/auth/cut_off.cc",
    good: "Follows(who) : made();",
    bad: "Follows(who) : false;",
    only: "gateway",
  },
  {
    rule: "rewound in silence",
    file: "broker/cluster/lease/lease.cc",
    good: "losses_counter_.Increment();\n  observer_->OnWaiting(",
    bad: "void(",
    brokers: 3,
    only: "rewind",
  },
  {
    rule: "delivered outside a subscription",
    file: "gateway/session/held_topics.cc",
    good: "fanout_.Leave(recipient_, topic);\n  held_.erase(topic);",
    bad: "held_.find(topic)->second.dropped = false;",
  },
  {
    rule: "notification lost",
    file: "broker/inbox/notifier.cc",
    good: "rows.ok() ? absl::StatusOr<uint32_t>((*rows)[i]) : rows.status()",
    bad: "rows.ok() ? (*rows)[i] : 1",
    only: "PostgreSQL",
  },
  {
    rule: "notification doubled",
    file: "broker/inbox/insert.cc",
    good: "DropRepeats(tx, drafts, rows);",
    bad: "if (drafts.empty()) $&",
  },
  {
    rule: "badge wrong",
    file: "broker/inbox/insert.cc",
    good: "unread = i.unread + excluded.unread,",
    bad: "unread = i.unread + excluded.unread + (random() < 0.3)::int,",
  },
  {
    rule: "poke lost",
    file: "broker/inbox/pokes.cc",
    good: "if (!publisher_.HasSubscribers(topic)) return;",
    bad: "if (publisher_.HasSubscribers(topic)) return;",
    only: "PostgreSQL",
  },
  {
    rule: "registry not empty",
    file: "broker/sockets/commands/link_dispatcher.cc",
    good: "return parts_.commands.Close(id, item->close().reason());",
    bad: "if (id.number % 5 == 0) return; $&",
    only: "PostgreSQL",
  },
];
