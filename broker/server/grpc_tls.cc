#include "broker/server/grpc_tls.h"

#include <grpc/grpc_security.h>
#include <utility>

namespace belfry {
namespace {

// gRPC's own file watcher is experimental, and would serve a renewal that is half written. Only
// its C API takes a callback.
class RenewingCredentials final : public grpc::ServerCredentials {
 public:
  explicit RenewingCredentials(std::shared_ptr<Certificate> certificate)
      : certificate_(std::move(certificate)) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            certificate_->Current()->pem.authority.empty()
                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY,
            Fetch, this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  static grpc_ssl_certificate_config_reload_status Fetch(
      void* owner, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<RenewingCredentials*>(owner);
    const std::scoped_lock lock(self.mutex_);
    const auto current = self.certificate_->Current();
    if (std::exchange(self.given_, current) == current) {
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    const auto& [chain, key, authority] = current->pem;
    const grpc_ssl_pem_key_cert_pair pair{key.c_str(), chain.c_str()};
    // It aborts without roots, even if it is to ask for no certificate.
    const std::string& roots = authority.empty() ? chain : authority;
    *config = grpc_ssl_server_certificate_config_create(roots.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  std::shared_ptr<Certificate> certificate_;
  std::mutex mutex_;
  std::shared_ptr<const Certificate::Loaded> given_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> ServerCredentialsFor(
    std::shared_ptr<Certificate> certificate) {
  if (!certificate) return grpc::InsecureServerCredentials();
  return std::make_shared<RenewingCredentials>(std::move(certificate));
}

}  // namespace belfry
