/* Stands in for NVIDIA's libraries in the wheel, like an import library on Windows: it opens them wherever pip has put
 * them, and each of its functions jumps to theirs. A run path could name only one place.
 *
 * The build gives it LIBRARIES, a list of file names, and imports.inc, with an IMPORT(name) for each function. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void (*function)(void);

#define IMPORT(name)                                                                                            \
  __attribute__((visibility("hidden"))) function target_of_##name;                                              \
  __asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ":\njmp *target_of_" #name \
          "(%rip)\n.popsection");
#include "imports.inc"
#undef IMPORT

static const struct {
  const char* name;
  function* target;
} imports[] = {
#define IMPORT(name) {#name, &target_of_##name},
#include "imports.inc"
#undef IMPORT
};

static const char* const libraries[] = {LIBRARIES};

enum {
  import_count = sizeof imports / sizeof imports[0],
  library_count = sizeof libraries / sizeof libraries[0],
  cuda_error_shared_object_init_failed = 303,
};

static char reason[PATH_MAX];

static int refuse(void) { return cuda_error_shared_object_init_failed; }
static const char* name_of_refusal(void) { return "cudaErrorSharedObjectInitFailed"; }
static const char* reason_for_refusal(void) { return reason; }

/* A constructor cannot fail, so every call does, and CUDA's text for that is the reason. */
static void refuse_all(void) {
  for (int index = 0; index < import_count; ++index) {
    *imports[index].target = (function)refuse;
  }
  target_of_cudaGetErrorName = (function)name_of_refusal;
  target_of_cudaGetErrorString = (function)reason_for_refusal;
}

/* The copy that the process has already, as PyTorch's; else one in a folder that tenon_cuda announced; else one on
 * the run path or the system's. */
static void* open_library(const char* name) {
  void* library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  const char* folders = getenv("TENON_NVIDIA_FOLDERS");
  while (library == NULL && folders != NULL && *folders != '\0') {
    const size_t length = strcspn(folders, ":");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/%s", (int)length, folders, name);
    library = dlopen(path, RTLD_LAZY);
    folders += length + (folders[length] == ':');
  }
  return library != NULL ? library : dlopen(name, RTLD_LAZY);
}

__attribute__((constructor)) static void open_libraries(void) {
  void* opened[library_count];
  for (int library = 0; library < library_count; ++library) {
    opened[library] = open_library(libraries[library]);
    if (opened[library] == NULL) {
      snprintf(reason, sizeof reason, "%s; `pip check` says which of NVIDIA's packages is missing", dlerror());
      refuse_all();
      return;
    }
  }
  for (int index = 0; index < import_count; ++index) {
    void* address = NULL;
    for (int library = 0; address == NULL && library < library_count; ++library) {
      address = dlsym(opened[library], imports[index].name);
    }
    if (address == NULL) {
      snprintf(reason, sizeof reason, "NVIDIA's libraries are too old: they lack %s", imports[index].name);
      refuse_all();
      return;
    }
    *imports[index].target = (function)address;
  }
}
