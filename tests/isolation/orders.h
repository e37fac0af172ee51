/* What the Relu of unruly_backend.c does when its first element is one of these. */
#ifndef ORDERS_H
#define ORDERS_H

enum Order {
  ORDER_SEGFAULT = 1000,
  ORDER_ABORT,
  ORDER_EXIT,
  ORDER_OVERFLOW_STACK,
  ORDER_HANG,
  ORDER_SCRIBBLE,      /* Writes to every socket that the process has. */
  ORDER_FAIL,          /* Reports an ordinary failure. */
  ORDER_OUT_OF_MEMORY, /* Reports that. */
  ORDER_DAWDLE         /* Says so in the log, and takes a tenth of a second. */
};

#endif
