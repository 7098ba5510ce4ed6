#pragma once

#include "mir/session.h"

struct OrtSession {
  mir::Session session;
  bool flushesDenormals;
};
