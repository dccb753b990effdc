#pragma once

// These functions issue and revoke certificates.

#include "coordinator/fleet/issuer.hpp"
#include "coordinator/journal/fleet.hpp"
#include "coordinator/records/fleet.hpp"

namespace poolshift {

TokenReply make_token(const Issuer& issuer, const TokenRequest& request, Time now);
/// Exchanges the token that `peer` holds, once for each of its names.
Certificate redeem_token(const Issuer& issuer, const Peer& peer, const std::string& name,
                         const CertificateRequest& request, Millis lifetime, Time now);
/// Issues a new certificate for the same name, role and key.
Certificate renew_certificate(const Issuer& issuer, const Peer& peer,
                              const CertificateRequest& request, Millis lifetime, Time now);
/// Drops the member if there is one, and refuses the name's certificates and tokens from now on.
void revoke(FleetJournal& journal, const std::string& name, Time now);

}  // namespace poolshift
