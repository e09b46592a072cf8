/* Rank 0 passes a known text to rank 1 in each way that there is: "secret by send", "secret by put" and so
 * on. */
#include "rank.h"

enum { TAG = 1, LENGTH = 32 };

static char readable[LENGTH] = "secret by get";
static char writable[LENGTH];

static void tell(rh_context *rh)
{
    put_now(rh, 1, key_of(rh, 1, "writable"), (char[LENGTH]){"secret by put"}, LENGTH);
    send_now(rh, 1, TAG, (char[LENGTH]){"secret by send"}, LENGTH);
    rh_layout text = rh_buffer("secret by control", sizeof "secret by control");
    EXPECT_OK(rh_control_send(rh, 1, TAG, &text, NULL, NULL));
    EXPECT_OK(rh_publish(rh, "text", "secret by value", sizeof "secret by value"));
}

static void hear(rh_context *rh)
{
    char text[LENGTH];
    receive_now(rh, 0, TAG, text, LENGTH);
    say("%s\n%s", text, writable);
    get_now(rh, 0, key_of(rh, 0, "readable"), text, LENGTH);
    say("%s", text);
    rh_layout layout = rh_buffer(text, LENGTH);
    rh_request *request;
    EXPECT_OK(rh_control_recv(rh, 0, TAG, RH_EXACT_TAG, &layout, NULL, &request));
    await_status(rh, request, RH_OK);
    say("%s", text);
    EXPECT_OK(rh_lookup(rh, 0, "text", text, LENGTH, PATIENCE_MS, NULL));
    say("%s", text);
}

int main(void)
{
    rh_context *rh = join();
    offer(rh, "readable", readable, LENGTH, RH_READ);
    offer(rh, "writable", writable, LENGTH, RH_WRITE);
    if (rh_rank(rh) == 0)
        tell(rh);
    else
        hear(rh);
    fence(rh);
    leave(rh);
    return 0;
}
