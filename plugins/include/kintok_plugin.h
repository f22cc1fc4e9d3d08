/* The interface between kintok and an aligner plugin. See docs/plugins.md.
 *
 * Whoever allocates frees. No exception or panic may cross into kintok. The table only ever grows:
 * new fields go at its end, and `size` tells kintok which of them a plugin has. */
#ifndef KINTOK_PLUGIN_H
#define KINTOK_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KINTOK_PLUGIN_VERSION 1
/* `encode` may be called from several threads at once. Without it, calls come one at a time, from any thread. */
#define KINTOK_THREAD_SAFE 1

/* UTF-8, with no NUL at its end. */
typedef struct {
    const uint8_t *bytes;
    size_t length;
} KintokText;

typedef struct {
    size_t batch, length, dim;
    const float *vectors;  /* [batch, length, dim] */
    const uint32_t *spans; /* [batch, length, 2], in Unicode scalar values; empty for padding */
    void *owner;           /* for the plugin's own use */
} KintokOutput;

/* A function that fails may set `*error` to a C string, which kintok hands back to `free_error`. */
typedef struct {
    uint32_t version; /* KINTOK_PLUGIN_VERSION */
    uint32_t size;    /* sizeof(KintokPlugin) */
    uint64_t flags;
    /* Takes a JSON object. Returns NULL on failure. */
    void *(*create)(const char *options, char **error);
    void (*destroy)(void *aligner);
    /* Returns 0 on success, and only then is `free_output` called. */
    int32_t (*encode)(void *aligner, const KintokText *texts, size_t count, KintokOutput *output, char **error);
    void (*free_output)(KintokOutput *output);
    void (*free_error)(char *error);
    /* The rest may be NULL. */
    /* Text that changes whenever the vectors would, so that a stale checkpoint is not resumed. It stays the aligner's. */
    const char *(*fingerprint)(void *aligner);
    /* May change the most texts and tokens in one call of `encode`, and whether calls may overlap. */
    void (*batch_limits)(void *aligner, size_t *texts, size_t *tokens, int32_t *concurrent);
} KintokPlugin;

/* The one entry point. The table must outlive the call. */
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
const KintokPlugin *kintok_plugin(void);

#ifdef __cplusplus
}
#endif
#endif
