// The endings that need an operator's hand to come about; the simulation covers the others.

#include "agents/host/cutover/ending.hpp"

#include "tests/unit/expect.hpp"

namespace poolshift::agent {
namespace {

TEST(Ending, AnXmlThatNamesAnUnprovedDestinationIsNotOverruled) {
    EXPECT_EQ(next_step({.data = DataIn::overlay, .defined = Side::destination}),
              Step::cannot_tell);
    EXPECT_EQ(next_step({.data = DataIn::switching, .defined = Side::destination}), Step::rescue);
}

TEST(Ending, AQemuThatARescuerHasBlocklistedIsNotSavedAndRestored) {
    DiskView view{.holder = Holder::nobody, .live = Side::overlay};
    EXPECT_EQ(next_step(view), Step::restart_guest);
    view.rescued = true;
    EXPECT_EQ(next_step(view), Step::write_definitions);
}

TEST(Ending, SomeoneElsesBlockJobIsNeitherAbortedNorTakenForAStray) {
    DiskView view{.data = DataIn::overlay,
                  .live = Side::overlay,
                  .job = Job::someone_elses,
                  .libvirt_in_doubt = true};
    EXPECT_EQ(next_step(view), Step::ask_qemu);
    view.qemu = Side::overlay;
    EXPECT_EQ(next_step(view), Step::wait);
}

}  // namespace
}  // namespace poolshift::agent
