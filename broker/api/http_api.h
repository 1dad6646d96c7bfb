#pragma once

#include <memory>

#include "broker/api/api.h"
#include "common/listener.h"
#include "common/loop.h"

namespace google::protobuf::util {
class TypeResolver;
}

namespace belfry {

class Certificate;
class Exchange;

// Serves every unary method of an Api as `POST /package.Service/Method`, in Protobuf's JSON.
// Requests are read and decoded on a thread of its own, and handled on the loop.
//
// A call that waits refers to its socket, so this must outlive everything that may hold one.
class HttpApi {
 public:
  HttpApi();
  ~HttpApi();

  absl::Status Start(const Address& address, Certificate* certificate, const Api& api, Loop& loop);
  // Call before `api` or `loop` is destroyed.
  void Stop() { listener_.Close(); }

 private:
  void Serve(const std::shared_ptr<Exchange>& exchange) const;
  absl::StatusOr<std::shared_ptr<const google::protobuf::Message>> Parse(
      const Api::Method& method, std::string_view json) const;

  const Api* api_ = nullptr;
  Loop* loop_ = nullptr;
  std::unique_ptr<google::protobuf::util::TypeResolver> types_;
  Listener listener_;
};

}  // namespace belfry
