#include <jemalloc/jemalloc.h>

// Without the thread, memory goes back to the system only while the program is busy.
const char* malloc_conf = "background_thread:true,max_background_threads:1";
