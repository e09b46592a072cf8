/* A simulated rank with operations under way gets frames that the input describes. It must stay inside its
 * memory and its budgets, and go on serving a third rank. */
#include "fuzz.h"

#include "scene.h"

enum { FRAMES_MAX = 16, RAW_NUMBER = 0xf0 };

static uint64_t take_number(const struct scene *scene, struct cursor *input)
{
    uint64_t choice = cursor_get(input, 1);
    return choice < RAW_NUMBER ? scene_number(scene, choice) : cursor_get(input, 1 + choice % 8);
}

static void inject_frame(struct scene *scene, struct cursor *input)
{
    struct frame frame = {.kind = (uint8_t)cursor_get(input, 1)};
    frame.flags = (uint8_t)cursor_get(input, 1);
    frame.iov_size = (uint16_t)take_number(scene, input);
    frame.length = (uint32_t)take_number(scene, input);
    frame.sequence = (uint32_t)take_number(scene, input);
    frame.word = (uint32_t)take_number(scene, input);
    for (size_t i = 0; i < FRAME_FIELDS; i++)
        frame.fields[i] = take_number(scene, input);
    uint64_t rest[3];
    for (size_t i = 0; i < COUNT_OF(rest); i++)
        rest[i] = take_number(scene, input);
    scene_inject(scene, frame, rest);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct scene scene = scene_set(1);
    struct node *victim = scene.run->ranks[VICTIM].node;
    victim->heed = NULL; /* a rogue may complete operations with any bytes that it likes */
    struct cursor input = cursor_over(bytes, length);
    for (int i = 0; i < FRAMES_MAX && input.left && dataplane_peer_status(&victim->dp, ROGUE, NULL) == RH_OK;
         i++) {
        inject_frame(&scene, &input);
        traffic_check_bounds(scene.run, victim);
    }
    scene_check_bystander(&scene);
    traffic_free(scene.run);
    return 0;
}
