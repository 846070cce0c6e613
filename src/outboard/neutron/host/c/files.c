/* The files that an instrument's C opens. Part of server.c. */
#undef fopen

FILE *_ob_fopen(const char *path, const char *mode) {
  return fopen(drafting && strpbrk(mode, "wa+") ? "/dev/null" : path, mode);
}
#define fopen _ob_fopen
