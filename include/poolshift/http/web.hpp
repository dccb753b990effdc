#pragma once

// Calls to services that are not poolshift's: a webhook, and OpenStack.

#include "poolshift/http/http.hpp"

namespace poolshift::http {

struct WebResponse {
    unsigned status = 0;
    std::string body{};
    /// With names in lower case.
    std::map<std::string, std::string> headers{};
};

/// `request.target` is a whole http or https URL. It follows no redirect. The URL may hold a
/// secret, so no error names it. `authorities` is a PEM file, or empty for the system's.
WebResponse fetch(const Request& request, Millis timeout, const std::string& authorities = {});

}  // namespace poolshift::http
