#include "broker/api/storage.h"

#include <fmt/format.h>
#include <unistd.h>
#include <boost/asio/ip/host_name.hpp>

#include "broker/access/cut_offs.h"

namespace belfry {

Storage::Storage(const std::string& url, uint32_t retention_days, Loop& loop, Bus& bus,
                 std::function<void(const absl::Status&)> fatal)
    : lease(url, loop, fmt::format("{} (pid {})", boost::asio::ip::host_name(), getpid())),
      access(url, loop, 3),
      slow_access(url, loop, 3),
      notifier(url, loop, bus),
      inbox(url, loop, bus),
      retention(url, loop, bus, retention_days),
      outbox(url, loop, bus) {
  const auto prepare = [this, &loop, &bus](Transaction& tx) {
    tx.AfterCommit([&loop, &bus, cut_offs = LoadCutOffs(tx)] {
      for (const auto& [user, moment] : cut_offs) bus.lockouts.CutOff(user, moment);
      bus.proofs.Start(loop.now().wall);
    });
    outbox.Prepare(tx);
  };
  access.Warm();
  lease.Start({prepare, [this] { retention.Schedule(); }, std::move(fatal)});
}

void Storage::Close() {
  access.Stop();
  slow_access.Stop();
  notifier.Stop();
  inbox.Stop();
  retention.Stop();
  outbox.Stop();
  lease.Release();
}

}  // namespace belfry
