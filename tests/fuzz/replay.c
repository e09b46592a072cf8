/* Feeds a target its corpus: one input a line, in which \xHH stands for a byte. */
#include "fuzz.h"

static size_t unescape(char *line)
{
    size_t length = 0;
    for (const char *at = line; *at && *at != '\n'; length++) {
        bool escaped = at[0] == '\\' && at[1] == 'x' && at[2] && at[3];
        line[length] = escaped ? (char)strtoul((char[]){at[2], at[3], '\0'}, NULL, 16) : *at;
        at += escaped ? 4 : 1;
    }
    return length;
}

int main(int argc, char **argv)
{
    FILE *corpus = argc == 2 ? fopen(argv[1], "r") : NULL;
    REQUIRE(corpus);
    char *line = NULL;
    int number = 0;
    for (size_t capacity = 0; getline(&line, &capacity, corpus) > 0;) {
        fprintf(stderr, "line %d\n", ++number);
        size_t length = unescape(line);
        uint8_t *exact = malloc(length + !length); /* so that a sanitizer sees a read past its end */
        REQUIRE(exact);
        LLVMFuzzerTestOneInput(memcpy(exact, line, length), length);
        free(exact);
    }
    free(line);
    fclose(corpus);
    REQUIRE(number > 0);
    return EXIT_SUCCESS;
}
