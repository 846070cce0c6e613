/* What MCDISPLAY sections call. Each call prints a line for `display.py`, and does nothing at any other time. */

void _ob_draw(const char *shape, const char *word, long count, const double *numbers);
#define _OB_NUMBERS(...) sizeof((double[])__VA_ARGS__) / sizeof(double), (double[])__VA_ARGS__
#define _OB_DRAW(shape, word, ...) _ob_draw(shape, word, _OB_NUMBERS({__VA_ARGS__}))
#define mcdis_magnify(...) ((void)0)
#define mcdis_line(...) _OB_DRAW("line", NULL, __VA_ARGS__)
#define mcdis_dashed_line(...) _OB_DRAW("dashed_line", NULL, __VA_ARGS__)
#define mcdis_multiline(...) _OB_DRAW("multiline", NULL, __VA_ARGS__)
#define mcdis_polygon(...) _OB_DRAW("polygon", NULL, __VA_ARGS__)
#define mcdis_polyhedron(json) _ob_draw("polyhedron", json, -1, NULL)
#define mcdis_rectangle(...) _OB_DRAW("rectangle", __VA_ARGS__)
#define mcdis_circle(...) _OB_DRAW("circle", __VA_ARGS__)
#define mcdis_Circle(...) _OB_DRAW("ring", NULL, __VA_ARGS__)
#define mcdis_new_circle mcdis_Circle
#define mcdis_disc mcdis_Circle
#define mcdis_annulus mcdis_Circle
#define mcdis_box(...) _OB_DRAW("box", NULL, __VA_ARGS__)
#define mcdis_legacy_box mcdis_box
#define mcdis_cylinder(...) _OB_DRAW("cylinder", NULL, __VA_ARGS__)
#define mcdis_legacy_cylinder mcdis_cylinder
#define mcdis_cone(...) _OB_DRAW("cone", NULL, __VA_ARGS__)
#define mcdis_sphere(...) _OB_DRAW("sphere", NULL, __VA_ARGS__)

/* What a NeXus file says of a Monitor_nD. `kept` is the component's variables of monitor_nd-lib. */
#define _OB_DESCRIBE(kept) \
  printf("\nMONITOR_SHAPE: %g\t%g\t%g\t%g\t%g\t%g\t%g\t%g\t%d\t%s\n", kept.Sphere_Radius, kept.Cylinder_Height, \
         kept.mxmin, kept.mxmax, kept.mymin, kept.mymax, kept.mzmin, kept.mzmax, (int)kept.Flag_Shape, \
         kept.Monitor_Label); \
  for (int k = 1; k <= kept.Coord_Number; k++) \
    printf("MONITOR_AXIS: %s\t%s\t%.17g\t%.17g\t%ld\n", kept.Coord_Var[k], kept.Coord_Label[k], kept.Coord_Min[k], \
           kept.Coord_Max[k], (long)kept.Coord_Bin[k]);
