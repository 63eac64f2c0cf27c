#include "core/value.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

tw_value tw_none(void) {
    return (tw_value){.kind = TW_NONE};
}

tw_value tw_flag(bool flag) {
    return (tw_value){.kind = TW_FLAG, .integer = flag};
}

tw_value tw_integer(int64_t integer) {
    return (tw_value){.kind = TW_INTEGER, .integer = integer};
}

tw_value tw_real(double real) {
    return (tw_value){.kind = TW_REAL, .real = real};
}

tw_value tw_word(const char *word) {
    return (tw_value){.kind = word ? TW_WORD : TW_NONE, .word = word};
}

tw_value tw_type(tw_dtype dtype) {
    return (tw_value){.kind = dtype == TW_ABSENT ? TW_NONE : TW_TYPE, .integer = dtype};
}

static tw_value list(tw_value_kind kind, int count, const void *items) {
    tw_value value = {.kind = items ? kind : TW_NONE, .count = count};
    if (items)
        memcpy(value.integers, items, (size_t)tw_clamp(count, 0, TW_MAX_RANK) * sizeof(int64_t));
    return value;
}

tw_value tw_integers(int count, const int64_t *integers) {
    return list(TW_INTEGERS, count, integers);
}

tw_value tw_reals(int count, const double *reals) {
    return list(TW_REALS, count, reals);
}

static bool is_list(const tw_value *value) {
    return value->kind == TW_INTEGERS || value->kind == TW_REALS;
}

static int item_count(const tw_value *value) {
    return is_list(value) ? value->count : value->kind != TW_NONE;
}

static bool accepts(const tw_attribute *attribute, tw_value_kind kind) {
    return attribute->kinds >> kind & 1;
}

void tw_text_add_value(tw_text *text, const tw_value *value) {
    switch (value->kind) {
    case TW_NONE: tw_text_add(text, "none"); break;
    case TW_FLAG: tw_text_add(text, "%s", value->integer ? "true" : "false"); break;
    case TW_WORD: tw_text_add(text, "%.64s", value->word); break;
    case TW_TYPE: tw_text_add(text, "%s", tw_dtype_name((tw_dtype)value->integer)); break;
    default:
        for (int i = 0; i < item_count(value); i++)
            if (value->kind == TW_INTEGER || value->kind == TW_INTEGERS)
                tw_text_add(text, "%s%" PRId64, i ? "," : "", value->integers[i]);
            else
                tw_text_add(text, "%s%.15g", i ? "," : "", value->reals[i]);
    }
}

void tw_text_add_kinds(tw_text *text, const tw_attribute *attribute) {
    static const char *const phrases[] = {
        [TW_FLAG] = "true or false", [TW_INTEGER] = "an integer", [TW_REAL] = "a number",
        [TW_TYPE] = "a type name",   [TW_INTEGERS] = "integers",  [TW_REALS] = "numbers"};
    const char *choices[24];
    int count = 0;
    for (tw_value_kind kind = TW_FLAG; kind <= TW_REALS; kind++)
        if (phrases[kind] && accepts(attribute, kind) &&
            !(kind == TW_INTEGER && accepts(attribute, TW_REAL)))
            choices[count++] = phrases[kind];
    for (int i = 0; attribute->words && attribute->words[i] && count < TW_LENGTH(choices); i++)
        choices[count++] = attribute->words[i];
    tw_text_add_choices(text, choices, count);
}

static tw_status refuse(const tw_attribute *attribute, const tw_value *value, tw_status status) {
    char sentence[512];
    tw_text text = tw_text_over(sentence, sizeof sentence);
    tw_text_add_kinds(&text, attribute);
    tw_text_add(&text, value->kind == TW_WORD ? ", got '" : ", got ");
    tw_text_add_value(&text, value);
    return tw_fail(status, "%s must be %s%s", attribute->name, sentence,
                   value->kind == TW_WORD ? "'" : "");
}

static tw_status normalize_word(const tw_attribute *attribute, tw_value *value) {
    for (int i = 0; attribute->words && attribute->words[i]; i++)
        if (value->word == attribute->words[i] || !strcasecmp(value->word, attribute->words[i])) {
            value->word = attribute->words[i];
            return TW_OK;
        }
    const bool names_type = accepts(attribute, TW_TYPE);
    if (!names_type || tw_dtype_parse(value->word) == TW_ABSENT)
        return refuse(attribute, value,
                      names_type || attribute->words ? TW_ERROR_VALUE : TW_ERROR_TYPE);
    *value = tw_type(tw_dtype_parse(value->word));
    return TW_OK;
}

/* The first kind that the attribute accepts and that `value` turns into, or TW_NONE. */
static tw_value_kind wider_kind(const tw_attribute *attribute, const tw_value *value) {
    const bool integer = value->kind == TW_INTEGER;
    if (integer && accepts(attribute, TW_FLAG) && (value->integer == 0 || value->integer == 1))
        return TW_FLAG;
    if (integer && accepts(attribute, TW_REAL))
        return TW_REAL;
    if (integer && accepts(attribute, TW_INTEGERS))
        return TW_INTEGERS;
    const bool numeric = integer || value->kind == TW_REAL || value->kind == TW_INTEGERS;
    return numeric && accepts(attribute, TW_REALS) ? TW_REALS : TW_NONE;
}

tw_status tw_value_normalize(const tw_attribute *attribute, tw_value *value) {
    if (value->kind == TW_NONE && attribute->fallback.kind != TW_NONE)
        *value = attribute->fallback;
    if ((unsigned)value->kind > TW_REALS || (value->kind == TW_WORD && !value->word) ||
        (value->kind == TW_TYPE && !tw_dtype_size((tw_dtype)value->integer)))
        return tw_fail(TW_ERROR_TYPE, "%s must be a valid tw_value", attribute->name);
    if (is_list(value) && (value->count < 0 || value->count > TW_MAX_RANK))
        return tw_fail(TW_ERROR_VALUE, "%s must have at most %d items, got %d", attribute->name,
                       TW_MAX_RANK, value->count);
    if (value->kind == TW_WORD)
        return normalize_word(attribute, value);
    if (accepts(attribute, value->kind))
        return TW_OK;
    const tw_value_kind kind = wider_kind(attribute, value);
    if (kind == TW_NONE)
        return refuse(attribute, value, TW_ERROR_TYPE);
    value->count = item_count(value);
    if (value->kind != TW_REAL && (kind == TW_REAL || kind == TW_REALS))
        for (int i = 0; i < value->count; i++)
            value->reals[i] = (double)value->integers[i];
    value->kind = kind;
    return TW_OK;
}

bool tw_value_equal(const tw_value *a, const tw_value *b) {
    bool equal = a->kind == b->kind && item_count(a) == item_count(b);
    for (int i = 0; equal && i < item_count(a); i++)
        equal = a->integers[i] == b->integers[i];
    return equal;
}
