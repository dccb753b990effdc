#pragma once

#include <filesystem>
#include <memory>
#include <mutex>

#include "poolshift/trust/trust.hpp"

// This is OpenSSL's SSL_CTX.
struct ssl_ctx_st;

namespace poolshift::http {

/// One side of mutual TLS. Threads may share it.
class Tls {
public:
    /// Follows the folder's files as they change. While the files do not fit together, as in the
    /// middle of a rotation, the last set that fitted stays in use.
    explicit Tls(std::filesystem::path folder);
    explicit Tls(const trust::Identity& identity);

    const std::filesystem::path& folder() const { return folder_; }
    trust::Identity identity();
    Peer self();
    /// Returns the context with a new reference, which the caller owns.
    ssl_ctx_st* new_reference();

private:
    void use(const trust::Identity& identity);
    void refresh();

    std::filesystem::path folder_;
    std::mutex mutex_;
    Time looked_{};
    trust::Identity identity_;
    Peer self_;
    std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace poolshift::http
