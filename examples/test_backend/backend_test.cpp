#include "backend.h"

#include <mir/gtest.h>

TEST(NormBackend, PassesTheGoldens) {
  EXPECT_THAT(mir::TestCase("goldens"),
              mir::PassesOn(createNormBackend(), {.reproducer = "reproducer"}));
}
