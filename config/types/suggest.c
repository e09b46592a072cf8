#include "config/types/suggest.h"

#include "base/compiler.h"

#include <stdint.h>
#include <string.h>

enum { LENGTH_MAX = 64 };

static int fold(char letter)
{
    if (letter == '_' || letter == '-' || letter == ' ')
        return '.';
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool alike(char one, char other)
{
    return fold(one) == fold(other);
}

size_t suggest_distance(const char *typed, const char *known)
{
    size_t rows = strlen(typed);
    size_t columns = strlen(known);
    if (rows > LENGTH_MAX || columns > LENGTH_MAX)
        return SIZE_MAX;

    /* cost[i][j] is the distance between the first i letters of one and the first j of the other. */
    uint8_t cost[LENGTH_MAX + 1][LENGTH_MAX + 1] = {0};
    for (size_t i = 0; i <= LENGTH_MAX; i++)
        cost[i][0] = cost[0][i] = (uint8_t)i;
    for (size_t i = 1; i <= rows; i++) {
        for (size_t j = 1; j <= columns; j++) {
            int best = cost[i - 1][j - 1] + !alike(typed[i - 1], known[j - 1]);
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && alike(typed[i - 1], known[j - 2]) && alike(typed[i - 2], known[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[rows][columns];
}

bool suggest_is_close(const char *typed, const char *known)
{
    return suggest_distance(typed, known) <= (strlen(known) <= 5 ? 1U : 2U);
}
