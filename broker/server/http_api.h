#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>

#include "absl/status/status.h"
#include "broker/server/method_table.h"
#include "broker/server/read_scheduler.h"
#include "broker/server/unary_call.h"
#include "common/net/listener.h"
#include "common/net/net.h"
#include "common/rpc/loop.h"
#include "common/runtime/settings.h"

namespace belfry {

class Certificate;
class Exchange;

// Serves every unary method of a MethodTable as `POST /package.Service/Method`, in Protobuf's JSON.
// Requests are read and encoded on a thread of its own, and handled on the loop.
//
// A call that waits refers to its socket, so this must outlive everything that may hold one.
class HttpApi {
 public:
  ~HttpApi() { Stop(); }

  absl::Status Start(const Address& address, Certificate* certificate, const MethodTable& table,
                     Loop& loop);
  // Call before `table` or `loop` is destroyed.
  void Stop() { listener_.Close(); }

  Executor executor() { return listener_.executor(); }

 private:
  void Tick();
  void Serve(const std::shared_ptr<Exchange>& exchange);
  void PostToLoop(const MethodTable::Method& method, RawUnaryCall call);

  const MethodTable* table_ = nullptr;
  Loop* loop_ = nullptr;
  std::atomic<size_t> posted_bytes_ = 0;  // Of the large requests that the loop has yet to take.
  Listener listener_;
  // The rest is for the listener's thread.
  Timer ticker_{listener_.executor()};
  // By method. Requests that will be refused share the null one, and so delay no others.
  std::map<const MethodTable::Method*, ReadScheduler> large_reads_;
  uint64_t large_bodies_ = 0;
};

}  // namespace belfry
