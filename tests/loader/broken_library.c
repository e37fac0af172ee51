/* Builds to a library with no entry point, or to one that needs that library. */
int outside_function(void);

#ifdef CALLS_OUTSIDE
int inside_function(void) { return outside_function(); }
#else
int outside_function(void) { return 0; }
#endif
