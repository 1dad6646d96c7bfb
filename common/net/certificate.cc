#include "common/net/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <spdlog/spdlog.h>

#include "common/net/net.h"
#include "common/runtime/metrics.h"

#include <boost/asio/ssl/context.hpp>

namespace belfry {
namespace {

absl::StatusOr<Certificate::Loaded> Parse(Certificate::Pem pem, const Certificate::Names& names) {
  asio::ssl::context context(asio::ssl::context::tls_server);
  SSL_CTX* handle = context.native_handle();
  // Otherwise OpenSSL would ask the terminal for a passphrase.
  context.set_password_callback([](size_t, auto) { return std::string(); });
  Certificate::Loaded loaded;
  ErrorCode error;
  if (!pem.chain.empty()) {
    if (context.use_certificate_chain(asio::buffer(pem.chain), error)) {
      return SettingError(names.chain, "not a usable certificate in PEM: " + error.message());
    }
    std::tm end{};
    ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(handle)), &end);
    loaded.expiry = absl::FromTM(end, absl::UTCTimeZone());
    if (context.use_private_key(asio::buffer(pem.key), asio::ssl::context::pem, error) ||
        SSL_CTX_check_private_key(handle) != 1) {
      return SettingError(names.key,
                          "not the certificate's private key, in PEM without a passphrase");
    }
  }
  if (!pem.authority.empty()) {
    if (context.add_certificate_authority(asio::buffer(pem.authority), error)) {
      return SettingError(names.authority, "not a certificate in PEM");
    }
    context.set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
  }
  SSL_CTX_set_min_proto_version(handle, TLS1_2_VERSION);
  SSL_CTX_set_cipher_list(handle, "ECDHE+AESGCM:ECDHE+CHACHA20");
  SSL_CTX_set_ciphersuites(
      handle, "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256:TLS_AES_256_GCM_SHA384");
  SSL_CTX_set_options(handle, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF |
                                  SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
  // TcpStream relies on the first two. The third saves 34 KB for each idle socket.
  SSL_CTX_set_mode(handle, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                               SSL_MODE_RELEASE_BUFFERS);
  // Sessions resume by tickets, which cost the server no memory.
  SSL_CTX_set_session_cache_mode(handle, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(handle, 1);
  SSL_CTX_set_session_id_context(handle, reinterpret_cast<const unsigned char*>("belfry"), 6);
  SSL_CTX_up_ref(handle);
  loaded.server = {handle, SSL_CTX_free};
  loaded.pem = std::move(pem);
  return loaded;
}

}  // namespace

std::shared_ptr<Certificate> Certificate::From(Settings& settings, const Names& names) {
  settings.Require(names.key, names.chain);
  settings.Require(names.chain, names.key);
  auto certificate = std::make_shared<Certificate>();
  certificate->names_ = names;
  certificate->paths_ = {settings.Text(names.chain), settings.Text(names.key),
                         names.authority.empty() ? "" : settings.Text(names.authority)};
  if (certificate->paths_ == Pem()) return nullptr;
  settings.Reject(certificate->Load());
  return settings.status().ok() ? certificate : nullptr;
}

absl::Status Certificate::Load() {
  checked_at_ = Clock::now();
  absl::Status status;
  const auto read = [&](std::string_view name, const std::string& path) -> std::string {
    if (path.empty()) return {};
    absl::StatusOr<std::string> text = ReadTextFile(path);
    if (text.ok() && !text->empty()) return *std::move(text);
    status.Update(
        SettingError(name, text.ok() ? "the file is empty" : Std(text.status().message())));
    return {};
  };
  Pem pem{read(names_.chain, paths_.chain), read(names_.key, paths_.key),
          read(names_.authority, paths_.authority)};
  if (!status.ok() || (current_ && current_->pem == pem)) return status;
  absl::StatusOr<Loaded> loaded = Parse(std::move(pem), names_);
  ERR_clear_error();
  if (!loaded.ok()) return loaded.status();
  if (current_) spdlog::info("using the renewed files of BELFRY_{}", names_.chain);
  current_ = std::make_shared<Loaded>(*std::move(loaded));
  return absl::OkStatus();
}

std::shared_ptr<const Certificate::Loaded> Certificate::Current() {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() - checked_at_ < std::chrono::seconds(1)) return current_;
  const absl::Status status = Load();
  if (std::exchange(last_fault_, status) != status && !status.ok()) {
    spdlog::warn("keeping the last good certificate: {}", Std(status.message()));
  }
  return current_;
}

void Certificate::Expose(Metrics& metrics, const std::string& use) {
  if (paths_.chain.empty()) return;
  metrics.AddReading(
      "belfry_certificate_expiry_timestamp_seconds", "When the certificate that is in use ends.",
      [this] { return absl::ToDoubleSeconds(Current()->expiry - absl::UnixEpoch()); },
      {{"use", use}});
}

}  // namespace belfry
