#pragma once

#include <grpcpp/security/server_credentials.h>
#include <memory>

#include "common/net/certificate.h"

namespace belfry {

// Each handshake uses the certificate as it is then. With a null one, there is no TLS.
std::shared_ptr<grpc::ServerCredentials> ServerCredentialsFor(
    std::shared_ptr<Certificate> certificate);

}  // namespace belfry
