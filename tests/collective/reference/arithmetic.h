/* Reductions as the manual defines them, one element at a time. An element is its bits. */
#pragma once

#include <railhead.h>

uint64_t reference_hash(uint64_t one, uint64_t other);

size_t reference_width(rh_type type);
uint64_t reference_load(rh_type type, const void *array, size_t index);
void reference_store(rh_type type, void *array, size_t index, uint64_t element);

/* Floats are mostly near 1, so that the order of a sum shows, and sometimes special. */
uint64_t reference_element(rh_type type, uint64_t random);

uint64_t reference_combine(rh_type type, rh_reduction reduction, uint64_t one, uint64_t other);
uint64_t reference_divide(rh_type type, uint64_t element, int members);

/* Reduces one element of each member, and uses up the list. */
uint64_t reference_reduce(rh_type type, rh_reduction reduction, uint64_t *elements, int members);
