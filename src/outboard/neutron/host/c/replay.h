/* Drafts of Monitor_nD and its relatives while they hold their events back, to choose limits from them.
 *
 * Binning all those events for each draft would cost many times the tracing, and give each draft other limits. So only
 * their count is noted after each batch. When the limits are about to be chosen, one copy of the process chooses them
 * and bins the batches in turn. `kept` and `words` are the component's variables and constants of monitor_nd-lib. */

#define _OB_HOLDS_BACK(kept) (kept.Flag_Auto_Limits == 1 && kept.Mon2D_Buffer)
#define _OB_ROW(kept, row) (kept.Mon2D_Buffer + (row) * (kept.Coord_Number + 1))

/* Before the copy is made. */
#define _OB_NOTE(counts, kept) \
  if (_ob_batch >= 0) _ob_note_count(&counts, kept.Buffer_Counter);

#define _OB_REPLAY(counts, kept, words, save) \
  if (_ob_batch < 0 || !_OB_HOLDS_BACK(kept)) save \
  else if (_ob_is_last_batch || 3 * counts[_ob_batch + 1] - 2 * counts[_ob_batch] >= (long)kept.Buffer_Block) { \
    for (int k = 1; k <= kept.Coord_Number; k++) { \
      if (kept.Coord_Type[k] & words.COORD_AUTO && kept.Coord_Bin[k] > 1 && kept.Buffer_Counter) \
        _ob_extremes(kept.Mon2D_Buffer + k, kept.Buffer_Counter, kept.Coord_Number + 1, &kept.Coord_Min[k], \
                     &kept.Coord_Max[k]); \
      kept.Coord_Type[k] &= ~words.COORD_AUTO; \
    } \
    long latest = _ob_batch; \
    for (long k = 0; k <= latest; k++) { \
      kept.Flag_Auto_Limits = 1, kept.Buffer_Block = kept.Buffer_Counter = counts[k + 1] - counts[k]; \
      kept.Buffer_Size = kept.Neutron_Counter = counts[k + 1], _ob_batch = k; \
      save \
      kept.Mon2D_Buffer = _OB_ROW(kept, counts[k + 1] - counts[k]); \
    } \
  }

/* `counts` starts with 0, and has the count after each batch. */
static inline void _ob_note_count(long **counts, long count) {
  if (!(*counts = realloc(*counts, (_ob_batch + 2) * sizeof(long)))) _ob_fail("There is no memory left.\n");
  (*counts)[0] = 0, (*counts)[_ob_batch + 1] = count;
}

static inline void _ob_extremes(const double *values, long count, long stride, double *low, double *high) {
  *low = FLT_MAX, *high = -FLT_MAX;
  for (long k = 0; k < count; k++) *low = fmin(*low, values[k * stride]), *high = fmax(*high, values[k * stride]);
}
