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
/* `encode` or `link` may be called from several threads at once. Without it, calls come one at a time, from any thread. */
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

typedef struct {
    KintokText language;      /* such as "en", or "und-1" if nothing names it */
    const KintokText *tokens; /* words, or a tokenizer's tokens with any space before them */
    size_t count;
} KintokSentence;

typedef struct {
    KintokSentence sides[2];
} KintokPair;

typedef struct {
    uint32_t first, second; /* a token of each side, counted from 0 */
    float confidence;       /* from 0 to 1 */
} KintokLink;

typedef struct {
    size_t pairs;
    const size_t *counts;    /* [pairs]: how many links each has */
    const KintokLink *links; /* those of one pair after another */
    void *owner;             /* for the plugin's own use */
} KintokLinks;

typedef struct {
    const uint8_t *bytes;
    size_t length;
    void *owner; /* for the plugin's own use */
} KintokLearned;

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
    /* A plugin that gives links has these two, and leaves `encode` and `free_output` NULL. Returns 0 on success. */
    int32_t (*link)(void *aligner, const KintokPair *pairs, size_t count, KintokLinks *output, char **error);
    void (*free_links)(KintokLinks *output);
    /* One that learns has these three too. `fit` is called once before any `link`, and says what it learned. In
     * another process `load` is called with those bytes instead. Both return 0 on success. */
    int32_t (*fit)(void *aligner, const KintokPair *pairs, size_t count, KintokLearned *output, char **error);
    void (*free_learned)(KintokLearned *output);
    int32_t (*load)(void *aligner, const uint8_t *bytes, size_t length, char **error);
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
