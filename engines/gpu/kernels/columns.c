// Moving columns between the tiles and the dense buffers that are copied to and from the host.

// Fills the given columns that the host has made, and starts the scenario's sums at zero.
KERNEL load_columns(WAVE, GLOBAL const real *RESTRICT staged, GLOBAL const u32 *RESTRICT columns,
                    u64 count, u64 first_sum) {
    FOR_EACH_SCENARIO;
    for (u64 i = 0; i < count; ++i) COLUMN(columns[i]) = staged[(tile * count + i) * TILE + place];
    for (u64 sum = first_sum; sum < num_columns; ++sum) COLUMN(sum) = 0;
}

// Copies out `count` columns from `first` on. Lanes without a scenario get zeros.
KERNEL store_columns(WAVE, GLOBAL f64 *RESTRICT kept, u64 first, u64 count) {
    const u64 tile = THREAD / TILE, place = THREAD % TILE;
    if (THREAD >= threads) return;
    GLOBAL const real *lane = TILE_START(tile) + place;
    const bool live = place < TILE_COUNT(tile);
    for (u64 i = 0; i < count; ++i) {
        kept[(tile * count + i) * TILE + place] = live ? (f64)COLUMN(first + i) : 0.0;
    }
}
