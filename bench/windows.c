/* This measures the bandwidth of 1 MiB messages on a slow link, where the whole of `railhead bench` would
 * take minutes: the same windows, but only one to warm up and the median of three. */
#include "base/compiler.h"
#include "cli/bench/pair.h"

#include <stdio.h>

enum { SIZE = 1024 * 1024 };

int main(void)
{
    struct pair pair;
    if (pair_join(&pair)) {
        pair_resize(&pair, SIZE);
        method_time(rounds_of_sends, &pair, 1);
        double times[3];
        for (size_t i = 0; i < COUNT_OF(times); i++)
            times[i] = method_time(rounds_of_sends, &pair, 1);
        if (pair.leads)
            printf("{\"value\": %.1f}\n", METHOD_WINDOW * SIZE / method_median(times, COUNT_OF(times)) / 1e6);
    }
    pair_leave(&pair);
    return 0;
}
