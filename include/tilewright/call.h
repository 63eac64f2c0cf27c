/* Any operator, called through its descriptor. The typed functions, the command line and the Python
 * package are all built on this. */
#ifndef TILEWRIGHT_CALL_H
#define TILEWRIGHT_CALL_H

#include <tilewright/context.h>

/* The most operands and attributes that an operator has. */
#define TW_MAX_INPUTS 6
#define TW_MAX_ATTRIBUTES 8
#define TW_MAX_OUTPUTS 3

/* The forms that an attribute's value takes. TW_NONE asks for the default. */
typedef enum tw_value_kind {
    TW_NONE = 0,
    TW_FLAG,     /* `integer` is 0 or 1 */
    TW_INTEGER,  /* `integer` */
    TW_REAL,     /* `real` */
    TW_WORD,     /* `word` */
    TW_TYPE,     /* `integer` is a tw_dtype; a word that names one serves too */
    TW_INTEGERS, /* `count` of `integers`; one integer serves too */
    TW_REALS     /* `count` of `reals`; one number, or integers, serve too */
} tw_value_kind;

/* An attribute's value. */
typedef struct tw_value {
    tw_value_kind kind;
    int count;
    union {
        int64_t integer;
        double real;
        const char *word;
        int64_t integers[TW_MAX_RANK];
        double reals[TW_MAX_RANK];
    };
} tw_value;

/* A value of each kind. A word must last until the call that takes it returns. */
TW_API tw_value tw_none(void);
TW_API tw_value tw_flag(bool flag);
TW_API tw_value tw_integer(int64_t integer);
TW_API tw_value tw_real(double real);
TW_API tw_value tw_word(const char *word);
TW_API tw_value tw_type(tw_dtype dtype);
TW_API tw_value tw_integers(int count, const int64_t *integers);
TW_API tw_value tw_reals(int count, const double *reals);

/* An operator's descriptor. */
typedef struct tw_operator tw_operator;

/* The lists of names that a descriptor holds. */
typedef enum tw_role { TW_INPUT, TW_ATTRIBUTE, TW_OUTPUT, TW_STRATEGY } tw_role;

/* Operator number `index`, or null past the last. */
TW_API const tw_operator *tw_operator_at(int index);

/* The operator with this name. The error for a misspelt one suggests the nearest. */
TW_API tw_status tw_operator_find(const char *name, const tw_operator **op);

/* Its name, and one sentence on what it computes. */
TW_API const char *tw_operator_name(const tw_operator *op);
TW_API const char *tw_operator_summary(const tw_operator *op);

/* The name of its input, attribute, output or strategy number `index`, or null past the last. */
TW_API const char *tw_operator_member(const tw_operator *op, tw_role role, int index);

/* What that member accepts or is for, as a phrase: "i32 or i64". */
TW_API tw_label tw_operator_member_help(const tw_operator *op, tw_role role, int index);

/* Whether its input number `input` may have this type. */
TW_API bool tw_operator_accepts(const tw_operator *op, int input, tw_dtype dtype);

/* One use of an operator, with members in the descriptor's order. Start from a zeroed struct. */
typedef struct tw_call {
    const tw_operator *op;
    tw_tensor inputs[TW_MAX_INPUTS];
    tw_value attributes[TW_MAX_ATTRIBUTES];
    tw_tensor outputs[TW_MAX_OUTPUTS];
} tw_call;

/* Checks the call and completes it. Attributes get their defaults, which may read an input
 * (num_segments reads the ids). Absent outputs that the call produces get a type, shape and
 * strides, and no memory. */
TW_API tw_status tw_call_infer(tw_call *call, const tw_context *context);

/* Runs a call whose outputs have memory, with a plan from this thread's cache. Outputs may overlap
 * inputs. If it fails, no output has been written. */
TW_API tw_status tw_call_run(const tw_call *call, const tw_context *context);

#endif
