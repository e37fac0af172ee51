/* Backend extension by which a pass asks to see later revisions of standard operators. See catalogue.md. */
#ifndef TENON_ABI_PASS_REVISIONS_H
#define TENON_ABI_PASS_REVISIONS_H

#include "tenon/abi/passes.h"

#define TENON_PASS_REVISIONS_EXTENSION "tenon.pass_revisions"
#define TENON_PASS_REVISIONS_VERSION 1

typedef struct tenon_pass_revisions {
  uint64_t size;
  /* The latest revision of an operator that the pass of this name was written for. It sees no node that needs a later
   * one, and sees revision 1 whatever the answer. [borrows the text for the call] [any thread] */
  int64_t (*latest)(void* backend, const char* pass, const char* op);
} tenon_pass_revisions;

#endif
