/* DETECTOR_OUT: data goes to the parent, and its totals go back to the component. Part of server.c. */

double mcestimate_error(double count, double weight, double square) {
  return count > 1 ? sqrt(count / (count - 1) * fabs(square - SQR(weight / count))) : weight;
}

static void label(char *field, const char *text, const char *otherwise) {
  snprintf(field, CHAR_BUF_LENGTH, "%s", text && *text ? text : otherwise);
}

static double width(double mean, double mean_square) { return sqrt(fmax(mean_square - mean * mean, 0)); }

/* Components count on finding errors in place of their sums of squares afterwards. */
static void summarise(MCDETECTOR *data) {
  double square = 0, x1 = 0, x2 = 0, y1 = 0, y2 = 0;
  long size = data->m * data->n;
  data->min = data->max = data->p1[0];
  for (long k = 0; k < size; k++) {
    double count = data->p0 ? data->p0[k] : 1, weight = data->p1[k], own = data->p2 ? data->p2[k] : 0;
    if (data->p2) data->p2[k] = mcestimate_error(count, weight, own);
    if (!isfinite(count + weight + own)) continue;
    long i = data->istransposed ? k % data->m : k / data->n, j = data->istransposed ? k / data->m : k % data->n;
    double x = data->xmin + (data->xmax - data->xmin) * (i + 0.5) / data->m;
    double y = data->ymin + (data->ymax - data->ymin) * (j + 0.5) / data->n;
    data->events += count, data->intensity += weight, square += own;
    x1 += weight * x, x2 += weight * x * x, y1 += weight * y, y2 += weight * y * y;
    data->min = MIN(data->min, weight), data->max = MAX(data->max, weight);
  }
  data->error = data->events ? mcestimate_error(data->events, data->intensity, square) : 0;
  data->mean = data->intensity / size;
  if (!data->intensity) return;
  data->centerX = x1 / data->intensity, data->halfwidthX = width(data->centerX, x2 / data->intensity);
  data->centerY = y1 / data->intensity, data->halfwidthY = width(data->centerY, y2 / data->intensity);
}

/* A negative size means that the array is stored with its first index running fastest, and swaps the sizes. */
static MCDETECTOR describe(_OB_GRID, _OB_BINS, const char *component) {
  MCDETECTOR data = {.xmin = xmin, .xmax = xmax, .ymin = ymin, .ymax = ymax, .p = 1};
  data.p0 = counts, data.p1 = weights, data.p2 = squares;
  data.istransposed = nx < 0 || ny < 0;
  data.m = labs(data.istransposed ? ny : nx), data.n = labs(data.istransposed ? nx : ny);
  label(data.component, component, "instrument");
  label(data.title, title, data.component);
  label(data.filename, file, "");
  label(data.xlabel, xlabel, "X");
  label(data.ylabel, ylabel, "Y");
  snprintf(data.xvar, 3, "%s", xlabel && *xlabel ? xlabel : "x");
  snprintf(data.yvar, 3, "%s", ylabel && *ylabel ? ylabel : "y");
  return data;
}

static void send_data(const char *kind, MCDETECTOR *data, Coords position) {
  char *texts[] = {data->component, data->title, data->filename, data->xvar, data->xlabel, data->yvar, data->ylabel};
  double numbers[] = {position.x, position.y, position.z, data->xmin, data->xmax, data->ymin,
                      data->ymax, data->m,    data->n,    data->istransposed, *_ob_shared, _ob_batch};
  memcpy(data->Position, &position, sizeof data->Position);
  for (int k = 0; k < 7; k++) _ob_put_text(0, texts[k]);
  _ob_put_numbers(12, numbers);
  int bare = drafting == DRAFT && (_ob_batch < 0 || !strcmp(kind, "events"));
  double *arrays[] = {data->p0, data->p1, data->p2};
  for (int a = 0; a < 3; a++) _ob_put_numbers(data->m * data->n, bare ? NULL : arrays[a]);
  reply(kind);
}

/* A histogram put out while rays are in flight is a draft of the one that SAVE will put out. */
static MCDETECTOR histogram(MCDETECTOR data, Coords position) {
  long size = data.m * data.n;
  if (!size || !data.p1 || tracing) return data;
  data.rank = (data.m > 1) + (data.n > 1);
  if (data.rank == 1) data.m = size, data.n = 1;
  double *arrays[] = {data.p0, data.p1, data.p2};
  for (int a = 0; a < 3; a++) {
    if (!arrays[a] || (a > 0 && arrays[a] == arrays[0]) || (a > 1 && arrays[a] == arrays[1])) continue;
    _ob_sum_over_ranks(arrays[a], size);
    if (!data.p0) /* without counts it is a table of values, not of sums */
      for (long k = 0; k < size; k++) arrays[a][k] /= _ob_ranks;
  }
  send_data("histogram", &data, position);
  if (drafting != DRAFT || _ob_batch >= 0) summarise(&data);
  return data;
}

MCDETECTOR mcdetector_out_0D(const char *title, double count, double weight, double square, _OB_AUTHOR, int index) {
  MCDETECTOR data = describe(title, "I", "I", 0, 0, 0, 0, 1, 1, &count, &weight, &square, component, component);
  return histogram(data, position);
}

MCDETECTOR mcdetector_out_1D(const char *title, const char *xlabel, const char *ylabel, const char *variable,
                             double xmin, double xmax, long nx, _OB_BINS, _OB_AUTHOR, int index) {
  MCDETECTOR data = describe(title, xlabel, ylabel, xmin, xmax, 0, 0, nx, 1, counts, weights, squares, file, component);
  label(data.xvar, variable, "x");
  return histogram(data, position);
}

MCDETECTOR mcdetector_out_2D(_OB_GRID, _OB_BINS, _OB_AUTHOR, int index) {
  if (labs(nx) == 1 && labs(ny) != 1)
    return mcdetector_out_2D(title, ylabel, xlabel, ymin, ymax, xmin, xmax, ny, nx, counts, weights, squares, file,
                             component, position, rotation, index);
  if (labs(ny) == 1) ylabel = "Intensity";
  return histogram(
      describe(title, xlabel, ylabel, xmin, xmax, ymin, ymax, nx, ny, counts, weights, squares, file, component),
      position);
}

MCDETECTOR mcdetector_out_2D_list(_OB_GRID, _OB_BINS, _OB_AUTHOR, const char *options, int index) {
  return mcdetector_out_2D(title, xlabel, ylabel, xmin, xmax, ymin, ymax, nx, ny, counts, weights, squares, file,
                           component, position, rotation, index);
}

MCDETECTOR mcdetector_out_list(const char *title, const char *xlabel, const char *columns, long nx, long ny,
                               double *events, const char *file, _OB_AUTHOR, const char *options, int index) {
  MCDETECTOR data = describe(title, xlabel, columns, 1, labs(nx), 1, labs(ny), nx, ny, 0, events, 0, file, component);
  if (_ob_worker) reply("lists"), _exit(0);
  if (!events || !nx || !ny) return data;
  MCDETECTOR piece = data; /* a long list goes in pieces, so that it is never copied whole */
  long step = data.istransposed && drafting != DRAFT ? 1 + 65536 / data.m : data.n;
  for (long first = 0; first < data.n; first += step) {
    piece.p1 = events + first * data.m, piece.n = MIN(step, data.n - first);
    send_data("events", &piece, position);
  }
  return data;
}

char *mcfull_file(const char *name, const char *extension) {
  int bare = !strchr(name, '/'), extend = extension && *extension && !strchr(name, '.');
  char *path = malloc(strlen(_ob_directory) + strlen(name) + CHAR_BUF_LENGTH);
  sprintf(path, "%s%s%s%s%s", bare ? _ob_directory : "", bare ? "/" : "", name, extend ? "." : "",
          extend ? extension : "");
  return path;
}

FILE *mcnew_file(const char *name, const char *extension, int *existed) {
  if (!name || !*name || mcdisable_output_files) return NULL;
  char *path = mcfull_file(name, extension);
  *existed = access(path, F_OK) == 0;
  FILE *file = fopen(path, "a+");
  free(path);
  return file;
}
