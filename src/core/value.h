/* Attribute values: checking them against their descriptor, and comparing them. */
#ifndef TW_CORE_VALUE_H
#define TW_CORE_VALUE_H

#include "core/operator.h"

/* Gives `value` its default and a kind that the attribute accepts. A word then points into the
 * descriptor, so that a plan may keep it. */
tw_status tw_value_normalize(const tw_attribute *attribute, tw_value *value);

/* For normalised values. Reals compare by their bits. */
bool tw_value_equal(const tw_value *a, const tw_value *b);

/* Adds the value as the command line writes it. */
void tw_text_add_value(tw_text *text, const tw_value *value);

/* Adds what the attribute accepts: "a number or finite". */
void tw_text_add_kinds(tw_text *text, const tw_attribute *attribute);

#endif
