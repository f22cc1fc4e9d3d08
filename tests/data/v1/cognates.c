/* Links words that are spelled alike, such as names and cognates: a word's vector counts its trigrams.
 *
 *     gcc -O2 -shared -fPIC -I plugins/include plugins/c/cognates.c -o libcognates.so */
#include <stdlib.h>

#include "kintok_plugin.h"

enum { DIM = 256 };

static int in_word(uint8_t byte) {
    return byte >= 0x80 || (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

/* Returns the number of words. Fills in their vectors and spans unless `vectors` is NULL. */
static size_t scan(KintokText text, float *vectors, uint32_t *spans) {
    size_t words = 0;
    uint32_t characters = 0, trigram = 0;
    for (size_t at = 0; at < text.length; at++) {
        uint8_t byte = text.bytes[at];
        characters += (byte & 0xC0) != 0x80; /* Spans count characters, not bytes. */
        if (!in_word(byte)) continue;
        int starts_word = at == 0 || !in_word(text.bytes[at - 1]);
        words += starts_word;
        if (!vectors) continue;
        if (starts_word) spans[2 * words - 2] = characters - 1;
        spans[2 * words - 1] = characters;
        trigram = ((starts_word ? 0 : trigram << 8) | byte | 0x20) & 0xFFFFFF;
        vectors[(words - 1) * DIM + ((trigram * 2654435761u) >> 24)] += 2.0f;
    }
    return words;
}

static void free_output(KintokOutput *output) {
    free((void *)output->vectors);
    free((void *)output->spans);
}

static int32_t encode(void *aligner, const KintokText *texts, size_t count, KintokOutput *output, char **error) {
    (void)aligner;
    size_t length = 1;
    for (size_t row = 0; row < count; row++) {
        size_t words = scan(texts[row], NULL, NULL);
        if (words > length) length = words;
    }
    float *vectors = calloc(count * length + 1, DIM * sizeof(float));
    uint32_t *spans = calloc(count * length + 1, 2 * sizeof(uint32_t));
    *output = (KintokOutput){count, length, DIM, vectors, spans, NULL};
    if (!vectors || !spans) {
        free_output(output);
        *error = "out of memory";
        return 1;
    }
    for (size_t row = 0; row < count; row++) scan(texts[row], vectors + row * length * DIM, spans + row * length * 2);
    return 0;
}

/* There is no state and the one message is static, so there is nothing to make or free. */
static void *create(const char *options, char **error) {
    static char aligner;
    (void)options, (void)error;
    return &aligner;
}
static void destroy(void *aligner) { (void)aligner; }
static void free_error(char *error) { (void)error; }

const KintokPlugin *kintok_plugin(void) {
    static const KintokPlugin table = {
        KINTOK_PLUGIN_VERSION, sizeof(KintokPlugin), KINTOK_THREAD_SAFE, create, destroy, encode, free_output, free_error,
    };
    return &table;
}
