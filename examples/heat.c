/* Heat spreads over a plate that is hot along one edge. Each rank has a tile, and at each step puts its edges
 * straight into its neighbours' halos: rows and columns alike are strided puts, whose notifications say when
 * a halo is full. Each rank then compares its tile, bit for bit, with what one rank would get.
 *
 * Run it with: railhead run -n 6 ./heat */
#include <err.h>
#include <railhead.h>
#include <stdio.h>

enum { SIDE = 100, STEPS = 200, PLATE_REGION = 0, TIMEOUT_MS = 30000 };

/* Every rank has room for the whole plate and its border, so a cell has the same offset everywhere. The two
 * copies take turns, which lets a neighbour be one step ahead. */
typedef double plate[2][SIDE + 2][SIDE + 2];
static plate ours;
static plate reference;

struct tile {
    int top, left, rows, columns;
};

static void check(rh_status status)
{
    if (status != RH_OK)
        errx(1, "%s", rh_status_text(status));
}

static void heat_top_edge(plate cells)
{
    for (int x = 1; x <= SIDE; x++)
        cells[0][0][x] = cells[1][0][x] = x;
}

static void relax(plate cells, struct tile tile, int step)
{
    double(*old)[SIDE + 2] = cells[step % 2];
    for (int y = tile.top; y < tile.top + tile.rows; y++)
        for (int x = tile.left; x < tile.left + tile.columns; x++)
            cells[1 - step % 2][y][x] = (old[y - 1][x] + old[y + 1][x] + old[y][x - 1] + old[y][x + 1]) / 4;
}

/* The tiles form a grid that is as square as the job's size allows. */
static int tiles_across(int size)
{
    int across = 1;
    for (int i = 2; i * i <= size; i++)
        across = size % i ? across : i;
    return across;
}

static struct tile tile_of(int rank, int size)
{
    int across = tiles_across(size);
    int down = size / across;
    int y = rank / across;
    int x = rank % across;
    struct tile tile = {.top = 1 + SIDE * y / down, .left = 1 + SIDE * x / across};
    tile.rows = 1 + SIDE * (y + 1) / down - tile.top;
    tile.columns = 1 + SIDE * (x + 1) / across - tile.left;
    return tile;
}

/* Starts two operations: the put of an edge, and the receive of the neighbour's notification. */
static void swap_edge(rh_context *rh, rh_peer neighbour, struct tile edge, int step, rh_request **requests)
{
    double *first = &ours[step % 2][edge.top][edge.left];
    rh_layout cells =
        rh_strided(first, (size_t)edge.columns * sizeof *first, sizeof ours[0][0], (size_t)edge.rows);
    rh_remote halo =
        rh_remote_strided(rh_key_from_number(PLATE_REGION), (uint64_t)((char *)first - (char *)ours),
                          cells.length, cells.stride, cells.count);
    const rh_op notify = {.flags = RH_NOTIFY, .notify_tag = (uint64_t)step};
    check(rh_put_with(rh, neighbour, &halo, &cells, &notify, &requests[0]));
    check(rh_recv(rh, neighbour, notify.notify_tag, RH_EXACT_TAG, NULL, 0, &requests[1]));
}

static void swap_halos(rh_context *rh, struct tile tile, int step)
{
    int rank = rh_rank(rh);
    int across = tiles_across(rh_size(rh));
    int bottom = tile.top + tile.rows - 1;
    int right = tile.left + tile.columns - 1;
    rh_request *requests[8] = {0};
    if (tile.top > 1)
        swap_edge(rh, rank - across, (struct tile){tile.top, tile.left, 1, tile.columns}, step, &requests[0]);
    if (bottom < SIDE)
        swap_edge(rh, rank + across, (struct tile){bottom, tile.left, 1, tile.columns}, step, &requests[2]);
    if (tile.left > 1)
        swap_edge(rh, rank - 1, (struct tile){tile.top, tile.left, tile.rows, 1}, step, &requests[4]);
    if (right < SIDE)
        swap_edge(rh, rank + 1, (struct tile){tile.top, right, tile.rows, 1}, step, &requests[6]);
    rh_error why;
    if (rh_wait_all(rh, requests, 8, TIMEOUT_MS, NULL, &why) != RH_OK)
        errx(1, "%s", why.message);
}

static void compare(struct tile tile)
{
    heat_top_edge(reference);
    for (int step = 0; step < STEPS; step++)
        relax(reference, (struct tile){1, 1, SIDE, SIDE}, step);
    for (int y = tile.top; y < tile.top + tile.rows; y++)
        for (int x = tile.left; x < tile.left + tile.columns; x++)
            if (ours[STEPS % 2][y][x] != reference[STEPS % 2][y][x])
                errx(1, "the cell in row %d and column %d differs from the one-rank result", y, x);
}

int main(void)
{
    rh_context *rh;
    rh_error why;
    if (rh_init(NULL, &rh, &why) != RH_OK)
        errx(1, "%s", why.message);
    if (rh_size(rh) > SIDE)
        errx(1, "the plate is too small for more than %d ranks", SIDE);

    rh_region *region;
    heat_top_edge(ours);
    check(rh_region_create_numbered(rh, PLATE_REGION, ours, sizeof ours, RH_WRITE, &region));
    if (rh_fence(rh, TIMEOUT_MS, &why) != RH_OK) /* now every rank has its region */
        errx(1, "%s", why.message);

    struct tile tile = tile_of(rh_rank(rh), rh_size(rh));
    for (int step = 0; step < STEPS; step++) {
        swap_halos(rh, tile, step);
        relax(ours, tile, step);
    }
    compare(tile);
    printf("%s: %d x %d cells equal the one-rank result\n", rh_name(rh), tile.rows, tile.columns);

    if (rh_finalize(rh, TIMEOUT_MS, &why) != RH_OK)
        errx(1, "%s", why.message);
    return 0;
}
