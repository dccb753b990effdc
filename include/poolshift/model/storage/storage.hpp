#pragma once

#include "poolshift/model/storage/claims.hpp"
#include "poolshift/model/storage/comparisons.hpp"
#include "poolshift/model/storage/copies.hpp"
#include "poolshift/model/storage/overlays.hpp"
#include "poolshift/model/storage/parents.hpp"
#include "poolshift/model/storage/writer.hpp"

namespace poolshift {

/// The RBD images of the configured clusters. Code that needs only one base class takes that class.
class Storage : public ImageWriter,
                public Comparisons,
                public Copies,
                public Overlays,
                public Parents,
                public Claims {};

}  // namespace poolshift
