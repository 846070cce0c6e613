"""Translated C against the C compiler's reading of the same text, on the same rays and the same random numbers."""

import os
import re

import numpy as np
import pytest
from neutron import random_c
from neutron.translating import RAYS, as_c, assert_as_c, loader

import outboard as ob
from outboard import neutron
from outboard.errors import InputError
from outboard.neutron import simulation, translate
from outboard.neutron.engine import kernels, racing
from outboard.neutron.translate import translator

PROGRAMS = range(*map(int, os.environ.get("RANDOM_C", "0 3").split()))


@pytest.fixture
def load(tmp_path):
    return loader(tmp_path)


ARITHMETIC = """
    int n = 19 * rand01() - 9; long m = 19 * rand01() - 9; double a = randpm1(), b = randnorm();
    NOTE(0, n / 2 + n / count + n / level + n / 2.0 + 7 / 2 * a + m / 4 + (count ? 1 : 0.5) / 2);
    NOTE(1, n % 3 + (m & 6) + (m ^ 5 | 1) + (abs(n) << 2) + (n >> 1) + ~n + -n / 7 + m % count);
    NOTE(2, (int)(a * 10) + round(n / 2.) + abs(b * 3) + (a > 0 ? n : count) / 2 + (a > 0 ? n : level) / 2);
    NOTE(3, !n + (a > 0) / 2 + (a < b == n > 0) + (n && a || !m) + SIGN(a) + MIN(n, 2) / 2 + MAX(a, b) + SQR(b - 1));
    NOTE(4, atan2(a, b) * RAD2DEG + pow(a, 2) + fmin(sqrt(a), 0.5) + floor(b) + 'A' + 0x10 + 010 + 1e-1f + fmod(b, a));
    int k = 10 * b, j; double q = k;
    j = k++ + 1; NOTE(5, --j + k); k /= 2; q /= 2; NOTE(6, k + q);
    signed char c = 50 * m; unsigned char d = n; float f = a / 3; unsigned u = n; size_t s = m; _Bool t0 = a * 0.1;
    NOTE(7, c + d + f * f + t0); NOTE(8, u / 3 + (u > 5) + (n < 1u)); NOTE(9, (s >> 40) + (s > 5) + s % 7);
    if (a > 0 && (m = 9)) NOTE(10, m); else if (b > 0) NOTE(11, n > 0 ? (q *= 2) : (j = 3));
    NOTE(12, strlen(word) + !strcmp(word, "abc") + (strstr(word, "c") - word) + sizeof(Coords) + sizeof word[0]);
    enum { FIRST = 4, SECOND }; static const double weights[] = {0.5, 0.25, 0.125, 2, 4};
    NOTE(13, SECOND + weights[abs(n) / 2] + "xyz"[count - 2] + isnan(sqrt(a)) + ({ int z0 = n; z0 * z0; }));
"""
MEMORY = {
    "share": """typedef struct { char name[300]; double *values; long size; double scale; } Curve;
        static double at(Curve curve, double x) {
          long i = 1;
          while (i < curve.size - 1 && curve.values[i] < x) i++;
          return curve.scale * i + curve.values[i - 1];
        }
        static void swap(double *a, double *b) { double kept = *a; *a = *b; *b = kept; }""",
    "declare": """Curve curves[2]; double work[20]; double last; double highest; double lowest; long hits; int seen;
        double (*shape)(Curve, double);""",
    "initialize": """for (int k = 0; k < 2; k++) {
          curves[k] = (Curve){"", malloc((50 + k) * sizeof(double)), 50 + k, k + 1};
          for (int i = 0; i < 50 + k; i++) curves[k].values[i] = i == 20 ? 0.9 : i / 50.0;
        }
        shape = at, lowest = 9, hits = 5;""",
    "trace": """double a = rand01(), b = rand01();
        Curve chosen = curves[0];
        if (b < level) chosen = curves[1], chosen.scale = 7;
        NOTE(0, at(chosen, a)); NOTE(1, shape(curves[0], b));
        if (a > b) swap(&a, &b);
        int n = 1 + 19 * a;
        for (int i = 0; i < n; i++) work[i] = i ? work[i - 1] + b : a;
        double *own = malloc(n * sizeof *own);
        for (int i = 0; i < n; i++) own[i] = work[n - 1 - i];
        NOTE(2, own[n / 2]); free(own);
        last = a * b; NOTE(3, last);
        if (a > highest) highest = a;
        lowest = MIN(lowest, b);
        if (b > 0.5) hits = hits + 2, seen = 1;""",
    "save": "notes[0][20] = highest, notes[0][21] = lowest, notes[0][22] = hits, notes[0][23] = seen;",
}
FLIGHT = """
    randvec_target_rect(&vx, &vy, &vz, &p, 0, 0, 300, 100, 50, ROT_A_CURRENT_COMP);
    x = 0.1 * randtriangle(), z = 0.3 * randpm1() - 0.2, sy = 1;
    double in, out;
    if (x > 0.05) ABSORB;
    if (x < -0.05) { RESTORE_NEUTRON(INDEX_CURRENT_COMP, x, y, z, vx, vy, vz, t, sx, sy, sz, p); }
    PROP_Z0;
    if (box_intersect(&in, &out, x, y, z - 0.1, vx, vy, vz, 0.05, 0.1, 0.1)) { PROP_DT(in); SCATTER; }
    if (rand01() < 0.1) p /= 0.0;
"""
WATCH = "NOTE(0, x); NOTE(1, y); NOTE(2, z); NOTE(3, vy); NOTE(4, t); NOTE(5, p); NOTE(6, sy);"


@pytest.mark.thorough("omp", "cuda-emulator")
def test_numbers_follow_cs_rules(load, device):
    assert_as_c(load(ARITHMETIC, device=device))


def test_tables_scratch_and_tallies(load, device):
    assert_as_c(load(MEMORY, device=device))


@pytest.mark.thorough("omp", "cuda-emulator")
def test_a_flight_with_when_extend_and_gravity(load, device):
    tails = {
        0: ("", "EXTEND %{\n kind = 3 * rand01() + SCATTERED * (in > 0); \n%}"),
        1: ("WHEN (kind != 1 || SCATTERED)", 'EXTEND %{\n NOTE(7, particle_getvar(_particle, "kind", NULL)); \n%}'),
    }
    instrument = load(FLIGHT, WATCH, head="USERVARS %{\n int kind; \n%}", tails=tails, device=device)
    with pytest.warns(UserWarning, match="c0 .* NaN or infinite"):
        assert_as_c(instrument, gravity=True)


@pytest.mark.parametrize("seed", PROGRAMS)
def test_random_programs(load, seed):
    sections = {"share": random_c.SHARE, "declare": random_c.DECLARE, "initialize": random_c.INITIALIZE}
    assert_as_c(load(sections | {"trace": random_c.trace(seed)}, device=os.environ.get("RANDOM_C_DEVICE", "cpu")))


def test_threads_add_to_one_tally(load):
    ob.set_threads(3)
    try:
        assert_as_c(load(MEMORY, device="cpu"), rays=20_000)
    finally:
        ob.set_threads(None)


def test_a_read_past_a_table_is_harmless(load):
    sections = {"declare": "double *table;", "initialize": "table = create_darr1d(20); table[19] = 2;"}
    trace = "NOTE(0, table[19 + (int)(rand01() * 1e9) * (rand01() < 0.5)]); NOTE(1, 1);"
    notes = load(sections | {"trace": trace}, strict_device=True).run(rays=RAYS, seed=1).data[0].intensity
    assert set(notes[0]) == {0, 2} and set(notes[1]) == {1}


def test_a_translation_is_kept_until_a_value_that_it_read_changes(load, monkeypatch):
    instrument, made = load("NOTE(0, level > 0.5 ? rand01() : level);"), []
    original = translator.Translator.translate
    monkeypatch.setattr(translator.Translator, "translate", lambda *given: made.append(1) or original(*given))
    for level, count in (0.25, 1), (0.25, 1), (0.375, 2):
        notes = instrument.run({"level": level}, rays=RAYS, seed=len(made)).data[0].intensity
        assert (set(notes[0]), len(made)) == ({level}, count)
    assert_as_c(instrument, {"level": 0.75})


def test_instances_share_a_func_that_holds_no_text_of_the_users(tmp_path, monkeypatch):
    extend = 'EXTEND %{{\n double __import__ = {} + x; if (x > strlen("os")) p = __import__; \n%}}'
    lines = [f"COMPONENT a{k} = Arm() AT (0, 0, 0) ABSOLUTE {extend.format(4242 + k)}" for k in range(3)]
    (path := tmp_path / "test.instr").write_text("\n".join(["DEFINE INSTRUMENT test() TRACE", *lines, "END\n"]))
    place, placed = translate.place, []
    monkeypatch.setattr(translate, "place", lambda *given: placed.append(place(*given)) or placed[0])
    neutron.Instrument(path, device="debug", strict_device=True).run(rays=1)
    (source,) = {each.translation.source for each in placed[0].residents.values()}
    assert len(placed[0].residents) == 3 and not any(word in source for word in ("__import__", "4242", "strlen"))


DECLARATIONS = {
    "share": """static const double sized[] = {1, 2, 3, 4};
        static double wide[][3] = {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}, {10, 11, 12}};
        struct box { double centre[3]; double radius; };
        struct scene { Coords corners[400]; int count; };
        static double height(struct scene all, int k) { return all.corners[k].y; }
        double added(a, b) double a; double b; { return a + b; }
        double (*pick(int k))(double) { return k ? sin : cos; }""",
    "declare": "double *table; double *end; double seen[3]; double *shown; struct scene scene;",
    "initialize": """table = calloc(10, 8), end = table + 10, shown = seen, table[3] = added(1., pick(0)(0));
        for (int k = 0; k < 400; k++) scene.corners[k].y = k;""",
    "trace": """double bare[][2] = {1, 2, 3, 4}, *flat = &wide[0][0];
        struct box box = {{1, 2, 3}, 4};
        NOTE(0, sizeof sized + sizeof bare + box.radius); NOTE(1, flat[(int)(12 * rand01())]);
        for (double *at = table + (int)(6 * rand01()); at < end; at++) NOTE(2, *at + (end - table));
        int *counts = calloc(20, sizeof(int)), k = 20 * rand01();
        counts[k]++; NOTE(3, counts[k] + counts[19 - k]); free(counts);
        NOTE(4, height(scene, 400 * rand01())); NOTE(5, isinf(-1 / (0 * rand01())));
        NOTE(7, k < 9 ? ({ double half = k / 2.0; half; }) : 7);
        seen[(int)(3 * rand01())] = 1;
        particle_setvar_void(_particle, "kind", &k); NOTE(6, _particle->kind);""",
    "save": "notes[0][20] = shown[0] + shown[1] + shown[2];",
}


def test_declarations_of_many_kinds(load):
    assert_as_c(load(DECLARATIONS, head="USERVARS %{\n int kind; \n%}"))


@pytest.mark.parametrize(
    ("head", "share", "writer", "reader"),
    [
        ("", "double box[2];", "own[0] = rand01();", "NOTE(0, own[0]);"),
        ("", "double box[2];", "own[0] = rand01();", "NOTE(0, own[0] + (clock() < 0));"),
        (
            "USERVARS %{\n double past[3]; \n%}",
            "double box[2]; double *third(_class_particle *ray) { return ray->past + 2; }",
            "*third(_particle) = rand01();",
            "NOTE(0, *third(_particle));",
        ),
        (
            "",
            "double box[2]; double kept(int set, double v) { static double it; if (set) it = v; return it; }",
            "kept(1, rand01());",
            "NOTE(0, kept(0, 0));",
        ),
    ],
    ids=["a pointer", "a pointer in C", "the ray's array", "a static"],
)
def test_what_passes_between_instances_out_of_sight_still_arrives(load, head, share, writer, reader):
    sections = {"share": f"#ifndef BOX\n#define BOX\n{share}\n#endif", "declare": "double *own;"}
    sections["initialize"] = "own = box;"
    instrument = load(sections | {"trace": writer}, sections | {"trace": reader}, head=head)
    ours, theirs = instrument.run(rays=RAYS, seed=1), as_c(instrument, rays=RAYS, seed=1)
    assert theirs.data[1].I > 10 and (ours.data[1].intensity == theirs.data[1].intensity).all()


CACHE = {
    "declare": "double key; double value; double work[20]; long misses; double total;",
    "initialize": "key = -1; for (int k = 0; k < 20; k++) work[k] = k;",
    "trace": """double a = rand01() < level ? rand01() : 2, root;
        #ifndef OPENACC
        if (fabs(a - key) < 1e-12) root = value;
        else {
          misses++, key = a;
        #endif
          root = sqrt(a);
        #ifndef OPENACC
          value = root;
        }
        #endif
        p *= root;""",
}
COUNTED = {"ending": 'printf("%ld misses, %g\\n", misses, total);'}


def test_the_form_for_gpus_is_taken_if_it_drops_no_result_or_if_it_must_be(load, capsys):
    assert load(CACHE | {"ending": ""}).run(rays=RAYS, seed=1).stations[0].translated
    assert load(CACHE | COUNTED, strict_device=True).run(rays=RAYS, seed=1).stations[0].translated
    assert capsys.readouterr().out.startswith("0 misses")


def test_a_cache_whose_counts_are_printed_is_translated_as_empty(load, capsys):
    assert_as_c(load(CACHE | COUNTED, WATCH), {"level": 1})
    assert capsys.readouterr().out.count(f"{RAYS} misses") == 2


def test_a_cache_that_serves_the_copies_of_a_split_stays_c(load, capsys):
    path = load(CACHE | COUNTED).path
    path.write_text(path.read_text().replace("COMPONENT c0", "SPLIT 2 COMPONENT c0"))
    assert not neutron.Instrument(path, device="debug").run(rays=RAYS, seed=1).stations[0].translated


@pytest.mark.parametrize(
    ("initialize", "trace", "name"),
    [
        ("key = 2, value = 7;", "", "value"),
        ("", "work[(int)(20 * rand01())] = 1; p *= work[(int)(20 * rand01())];", "work"),
    ],
    ids=["a hit", "an array beside it"],
)
def test_an_empty_cache_hides_nothing_that_initialize_left(load, initialize, trace, name):
    more = {"initialize": CACHE["initialize"] + initialize, "trace": CACHE["trace"] + trace}
    with pytest.warns(UserWarning, match=f"c0 .*left in `{name}`. The run starts again"):
        result = (instrument := load(CACHE | COUNTED | more, WATCH)).run(rays=RAYS, seed=1)
    assert (result.data[0].intensity == as_c(instrument, rays=RAYS, seed=1).data[0].intensity).all()


def test_what_only_a_cpu_keeps_between_rays_stays_c_unless_it_is_a_cache(load):
    traces = "if (misses++ % 2) total += p;", "if (x > key) total += p; key = x;", "if (key == -1) total++; key = x;"
    instrument = load(*(CACHE | COUNTED | {"trace": f"x = rand01();\n#ifndef OPENACC\n{t}\n#endif"} for t in traces))
    assert not any(station.translated for station in instrument.run(rays=RAYS, seed=1).stations)


def test_a_split_count_that_rays_set_is_left_to_c(tmp_path):
    lines = "DEFINE INSTRUMENT test() DECLARE %{\n int copies; \n%}\nTRACE COMPONENT a = Here() AT (0, 0, 0) ABSOLUTE"
    lines += "\nEXTEND %{\n copies = 3; \n%}\nSPLIT copies COMPONENT b = Here() AT (0, 0, 0) ABSOLUTE END\n"
    (tmp_path / "Here.comp").write_text("DEFINE COMPONENT Here END\n")
    (tmp_path / "test.instr").write_text(lines)
    assert neutron.Instrument(tmp_path / "test.instr", device="debug").run(rays=5).stations[1].arrived == 15


def test_messages_come_in_order_and_counted_warnings_stop(load, capsys):
    trace = r"""double a = rand01();
        if (a < 0.1) printf("%s: ray %3lld has %.3f%%\n", NAME_CURRENT_COMP, _particle->_uid, a);
        if (a > 0.3 && warned++ < 12) fprintf(stderr, "Warning\n");
        calls++;
        if (!(calls % 20)) printf("%ld so far\n", calls);
        NOTE(0, a);"""
    instrument = load({"declare": "int warned; long calls;", "trace": trace}, strict_device=True)
    instrument.run(rays=RAYS, seed=1)
    ours = capsys.readouterr()
    as_c(load({"declare": "int warned; long calls;", "trace": trace}), rays=RAYS, seed=1)
    assert (
        ours == capsys.readouterr() and "40 so far" in ours.out and re.search(r"c0: ray +\d+ has 0.0\d\d%\n", ours.out)
    )
    assert ours.err == "Warning\n" * 12


REFUSED = {
    "NOTE(0, previous); previous = rand01();": "reads what an earlier ray left in `previous`",
    "if (calls++ % 2) ABSORB;": "reads what an earlier ray left in `calls`",
    "static double sum; sum += p; NOTE(0, sum);": "reads what an earlier ray left in `sum`",
    "notes[(int)(RAYS * rand01())][(int)(9 * rand01())] = p;": "stores results in",
    'if (x > 0) fprintf(file, "%g", x);': "writes to a file",
    "NOTE(0, clock() < 0);": "calls `clock`",
    'double a = rand01(); if (a > previous) { previous = a; printf(""); }': "left in `previous`",
    'if (++calls == 40) puts("forty");': "left in `calls`",
    "int a[20] = {1}; NOTE(0, ((unsigned *)a)[(int)(20 * rand01())]);": "uses one piece of memory for two types",
    "NOTE(0, down(9 * rand01()));": "has a recursion in `down`",
    "union { double d; long n; } u; u.d = rand01(); NOTE(0, u.n);": "uses one piece of memory for two types",
    "struct { int a : 3; } s = {1}; NOTE(0, s.a);": "bit fields",
    "double big[9000]; big[(int)(99 * rand01())] = 1; big[3] = 2; NOTE(0, big[3]);": "KiB of arrays for each ray",
    "if (x > 0) goto inner; if (y > 0) { inner: SCATTER; }": "jumps into a block",
}


def test_other_c_stays_c_with_the_reason_and_the_line(load, tmp_path):
    share = f"#ifndef RAYS\n#define RAYS {RAYS}\nint down(int n) {{ return n > 0 ? 1 + down(n - 1) : 0; }}\n#endif"
    sections = {"share": share, "declare": "double previous; long calls; FILE *file;"}
    stations = load(*(sections | {"trace": trace} for trace in REFUSED)).run(rays=RAYS, seed=1).stations
    for station, reason in zip(stations, REFUSED.values(), strict=True):
        assert not station.native and reason in station.reason
    line = (tmp_path / "C1.comp").read_text().splitlines().index("if (calls++ % 2) ABSORB;") + 1
    assert stations[1].reason.endswith(f"(C1.comp:{line})")


@pytest.mark.parametrize(
    ("trace", "reason"),
    [
        ("if (rand01() < 0.9) kept = rand01(); NOTE(0, kept);", "reads what an earlier ray left in `kept`"),
        ('if (rand01() < 0.5 && errors < 5) { puts("lost"); errors++; ABSORB; } NOTE(0, 1);', "left in `errors`"),
    ],
    ids=["scratch", "counter"],
)
def test_a_ray_that_needs_an_earlier_ones_value_starts_the_run_again_as_c(load, trace, reason):
    component = {"declare": "double kept; int errors;", "trace": trace}
    with pytest.warns(UserWarning, match=f"c0 .*{reason}. The run starts again"):
        result = (instrument := load(component)).run(rays=RAYS, seed=1)
    assert reason in result.stations[0].reason
    assert (result.data[0].intensity == as_c(instrument, rays=RAYS, seed=1).data[0].intensity).all()
    with pytest.raises(InputError, match=f"(?s)--strict-device.*{reason}"):
        load(component, strict_device=True).run(rays=RAYS, seed=1)


def test_an_exit_is_reported_as_in_c(load):
    with pytest.warns(UserWarning, match="stops the run"), pytest.raises(InputError, match=r"(?s)exit\(3\).*too high"):
        load('if (rand01() > 0.9) { puts("too high"); exit(3); }').run(rays=RAYS, seed=1)


def passing(load, declaration, sets, name):
    tails = {0: ("", f"EXTEND %{{\n {sets} \n%}}"), 2: (f"WHEN ({name} > 1)", "")}
    return load(*["NOTE(0, rand01());"] * 4, head=f"DECLARE %{{\n {declaration} \n%}}", tails=tails)


def test_a_number_that_one_instance_sets_for_another_travels_with_the_ray(load):
    assert_as_c(passing(load, "int flag;", "flag = 0; if (rand01() < 0.5) flag += 2;", "flag"))
    with pytest.warns(UserWarning, match="c2 .* what an earlier ray left in `flag`"):
        stale = passing(load, "int flag;", "if (rand01() < 0.1) flag = 2;", "flag").run(rays=RAYS, seed=1)
    assert [station.native for station in stale.stations] == [False, False, False, True]


@pytest.mark.filterwarnings("ignore:.*starts again")
@pytest.mark.parametrize(
    ("setting", "is_translated"), [("_mctmp_a = 1;", True), ("", False), ("if (rand01() < 0.5) _mctmp_a = 1;", False)]
)
def test_the_rays_temporaries_are_translated_unless_they_pass_between_instances(load, setting, is_translated):
    instrument = load("_mctmp_a = 2 + rand01(); NOTE(0, _mctmp_a);", f"{setting} NOTE(0, _mctmp_a);")
    ours, theirs = instrument.run(rays=RAYS, seed=1), as_c(instrument, rays=RAYS, seed=1)
    assert [station.translated for station in ours.stations] == [is_translated] * 2
    assert (ours.data[1].intensity == theirs.data[1].intensity).all()


@pytest.mark.parametrize(("head", "member"), [("", "_mctmp_a"), ("USERVARS\n%{\ndouble pair[2];\n%}", "pair[1]")])
def test_a_rays_variable_reaches_a_function_that_takes_the_ray_by_value(load, head, member):
    setter = {"share": f"void put(_class_particle *ray) {{ ray->{member} = 5; }}", "trace": "put(_particle);"}
    getter = {
        "share": f"double get(_class_particle ray) {{ return ray.{member}; }}",
        "trace": "NOTE(0, get(*_particle));",
    }
    assert load(setter, getter, head=head).run(rays=RAYS, seed=1).data[1].intensity.sum() == 5 * RAYS


def test_an_array_that_passes_between_instances_keeps_them_in_c(load):
    instrument = passing(load, "double passed[2];", "passed[1] = 2 * rand01();", "passed[1]")
    result = instrument.run(rays=RAYS, seed=1)
    assert [station.native for station in result.stations] == [False, False, False, True]
    for ours, theirs in zip(result.data, as_c(instrument, rays=RAYS, seed=1).data, strict=True):
        assert (ours.intensity == theirs.intensity).all()


@pytest.mark.parametrize(
    "name",
    [
        "ISIS_test",
        *(
            pytest.param(name, marks=pytest.mark.thorough)
            for name in "ISIS_MERLIN SNS_ARCS ILL_IN5 PSI_Focus Samples_Isotropic_Sqw ESS_IN5_reprate".split()
        ),
    ],
)
def test_mcstass_own_components(mcstas, monkeypatch, tmp_path, name):
    for file in mcstas.example(name).parent.iterdir():
        (tmp_path / file.name).symlink_to(file)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OUTBOARD_CFLAGS", "-Og")  # compiling is most of the time here
    assert_as_c(neutron.Instrument(f"{name}.instr", device="cpu"), rays=20_000, rtol=1e-6)


SEARCHES = {
    "declare": "double *rows[3];",
    "initialize": """for (int k = 0; k < 3; k++) {
          rows[k] = malloc(61 * sizeof(double));
          for (int i = 0; i < 61; i++) rows[k][i] = i == 60 ? 2 : i == 20 && k == count ? 0.9 : MAX(i - 9, 0) / 60.0;
        }""",
    "trace": """double *row = rows[(int)(3 * rand01())], u = rand01();
        int from_start = 0, from_guess = 40 * u * rand01(), ahead = 60 * rand01() * u;
        while (from_start < 61 && row[from_start] < u) from_start++;
        while (from_guess < 61 && row[from_guess] <= u) from_guess++;
        while (ahead < 61 && row[ahead + 1] < u) ahead++;
        NOTE(0, from_start); NOTE(1, from_guess); NOTE(2, ahead); NOTE(3, row[ahead] * row[ahead]);""",
}


@pytest.mark.parametrize("unsorted_row", [1, 3], ids=["unsorted", "sorted"])
def test_a_search_of_a_row_ends_where_cs_does(load, monkeypatch, unsorted_row):
    place, placed = translate.place, []
    monkeypatch.setattr(translate, "place", lambda *given: placed.append(place(*given)) or placed[-1])
    assert_as_c(load(SEARCHES | {"initialize": f"count = {unsorted_row}; {SEARCHES['initialize']}"}), rays=144)
    (resident,) = placed[0].residents.values()
    source, tables = resident.translation.source, resident.memory.tables
    assert source.count("while True") == 6 and source.count("<< 2 if") == 2
    assert source.count("float(memory.tables") == 7  # one for each loop, and one for the square
    assert (len(set(map(id, tables))) < len(tables)) == (unsorted_row == 3)  # sorted rows need no copy


def assert_as_c_with_source(instrument, **options):
    """Gives the first instance's translation."""
    place, placed = translate.place, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(translate, "place", lambda *given: placed.append(place(*given)) or placed[-1])
        assert_as_c(instrument, **options)
    return placed[0].residents[0, "instance"].translation.source


BISECTIONS = {
    "share": """static double curve(double *table, double x) {
          int i = 1;
          while (i < 59 && table[i] < x) i++;
          return cbrt(x) + table[i - 1] + i / 50.0;
        }""",
    "declare": "double table[60];",
    "initialize": "for (int i = 0; i < 60; i++) table[i] = i * i / 3600.0;",
    "trace": """double goal = 3 * rand01(), a = 0.1 * rand01(), b = rand01() < 0.2 ? a : 1;
        while (b - a > 1e-3 * goal) {
          double middle = (a + b) / 2;
          if ((curve(table, a) - goal) * (curve(table, middle) - goal) < 0) b = middle; else a = middle;
          NOTE(0, exp(goal));
        }
        NOTE(1, a); NOTE(2, b);
        double low = 0, high = 1, bias[12];
        for (int i = 0; i < 12; i++) bias[i] = 0;
        for (int turn = 0; turn < 9 * goal; turn++) {
          double middle = (low + high) / 2, left = bias[(int)(11 * low)] + tan(low);
          double right = bias[(int)(11 * middle)] + tan(middle);
          low = left + right < goal ? middle : low;
          bias[(int)(11 * low)] += 0.3;
          NOTE(3, left);
        }""",
}


def test_a_bisection_evaluates_each_point_once(load):
    source = assert_as_c_with_source(load(BISECTIONS))
    before, _, after = source.partition("cbrt(")
    assert "cbrt(" in after and before.rpartition("\n")[2].count("    ") == 1  # the first is in no loop


def test_a_loop_that_c_never_reaches_is_not_run_ahead_of_a_bisection(load):
    share = "static double halved(double x) { while (x > 1) x /= 2; return cbrt(x); }"
    trace = """double goal = rand01(), a = goal < 0.3 ? INFINITY : 1, b = 2;
        while (b - a > 1e-2) {
          double middle = (a + b) / 2;
          if (halved(a) + halved(middle) < 1.6 + goal / 3) a = middle; else b = middle;
        }
        NOTE(0, b);"""
    assert_as_c(load({"share": share, "trace": trace}))


OWN_ARRAYS = {
    "declare": "double work[40]; double table[40];",
    "initialize": "for (int i = 0; i < 40; i++) table[i] = i / 40.0;",
    "trace": """double sums[40], u = rand01(), before = -1;
        int n = 1 + 39 * rand01(), i, j = 40 * rand01(), k = rand01() < 0.5 ? j : 39 * u;
        for (i = 0; i < 40; i++) sums[i] = (i ? sums[i - 1] : 0) + (rand01() - 0.2) / 10, work[i] = i;
        for (i = 0; i < n && sums[i] < u; i++);
        NOTE(0, i);
        for (i = 0; i < n; i++) { if (sums[i] > u) break; before = sums[i]; }
        NOTE(1, before);
        for (i = 0; i < n; i++) { if (table[i] > u) break; before = table[i]; }
        NOTE(2, before);
        for (i = 0; i < n; i++) { int at = i; if (u > 0.5) at = i / n + i / 3; if (sums[at] > u / 3) break; }
        NOTE(3, i);
        sums[j] = 1; sums[k] = 2; NOTE(4, sums[j]); NOTE(5, sums[k]);
        if (u < 0.5) sums[j] = u;
        NOTE(6, sums[k]);
        for (i = 0; i < n; i++) { NOTE(7, sums[k]); sums[i] += 1; }
        NOTE(8, sums[k]);
        double *either = u < 0.5 ? sums : work;
        work[j] = 3; either[k] = 4; NOTE(9, work[j]);
        if (j < 39) { work[j + 1] = 5; work[j] = 6; work[k] += 1; NOTE(10, work[j + 1] + 10 * work[j]); }
        float narrow[20]; unsigned char bytes[20];
        narrow[j / 2] = u / 3, bytes[j / 2] = 9 * n; NOTE(11, narrow[j / 2] + bytes[j / 2]);""",
}


def test_a_ray_searches_its_own_arrays_and_reads_what_it_last_stored(load):
    assert "+ 7" in assert_as_c_with_source(load(OWN_ARRAYS, device="cpu"))  # eight turns at once


NEIGHBOURS = {
    "share": "typedef struct { double first; char gap[400]; int last; } Wide;",
    "declare": "double *table; double other[50]; short small[50]; Wide wide[5];",
    "initialize": """table = create_darr1d(50);
        for (int i = 0; i < 50; i++) table[i] = i + 1, other[i] = i * i, small[i] = -i;
        for (int i = 0; i < 5; i++) wide[i].first = i, wide[i].last = 7 * i;""",
    "trace": """int i = _particle->_uid % 48 + 2 * (rand01() < 2), j = i - 42, k = i + 200;
        NOTE(0, table[i - 2] + 100 * table[i]); NOTE(1, other[i - 1] - other[i - 2] + small[i - 2]);
        NOTE(2, table[j + 40] + small[j + 42]); NOTE(3, table[k - 202] + other[249 - k]);
        NOTE(4, table[j - 30 + 72] + (table - 20)[i + 20] + (table + 49)[2 - i] + *(other + i + 8 - 10));
        if (i < 41) NOTE(5, table[i + 9] + table[(i - 9) + 18]);
        NOTE(6, table[2 * (i / 2 - 1) + 1] + table[3 * (i / 3 + 2) - 6]);
        NOTE(7, wide[i / 10].last + wide[i / 10 + 3 - 3].first + (wide - 1)[i / 10 + 1].last);""",
}


def test_neighbours_reach_both_ends_of_a_table(load):
    assert_as_c(load(NEIGHBOURS))


def test_strays_at_both_ends_of_a_table_are_harmless(load):
    trace = """long i = (rand01() < 0.5 ? -1 : 1) * (long)(1e3 + 1e9 * rand01());
        double *either = i % 2 ? table : other, own[20];
        for (int k = 0; k < 20 + (i == 0); k++) own[k] = 1;
        own[i - 8] = own[i + 31] = 2;
        NOTE(0, table[i - 8] + table[i + 31] + table[i + 40] + small[i - 32] + small[i + 127] + wide[i].last);
        NOTE(1, either[i - 8] + either[i + 31]); NOTE(2, own[i & 15]);"""
    notes = load(NEIGHBOURS | {"trace": trace}, strict_device=True).run(rays=RAYS, seed=1).data[0].intensity
    assert np.isfinite(notes).all() and set(notes[2]) == {1}


def test_unused_entries_of_a_table_may_point_anywhere(load):
    sections = {
        "share": "#include <sys/mman.h>\ntypedef struct { double scale; double *values; } Entry;",
        "declare": "Entry entries[12];",
        "initialize": """double *unknown = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            for (int k = 0; k < 12; k++) {
              entries[k] = (Entry){k, k < 5 ? create_darr1d(9 + k) : unknown};
              for (int i = 0; i < 9; i++) entries[k].values[i] = k + i / 8.0;
            }""",
        "trace": "Entry *one = entries + (int)(12 * level * rand01()); NOTE(0, one->values[(int)(9 * rand01())]);",
    }
    assert_as_c(instrument := load(sections))
    with pytest.warns(UserWarning, match="c0 .*memory whose size is not known. The run starts again"):
        result = instrument.run({"level": 1}, rays=RAYS, seed=1)
    assert (result.data[0].intensity == as_c(instrument, {"level": 1}, rays=RAYS, seed=1).data[0].intensity).all()


def test_each_form_in_a_race_gives_cs_rays(load, monkeypatch):
    monkeypatch.setattr(racing, "_SLOW", 0)
    monkeypatch.setattr(racing, "_HEAT_BLOCKS", 1)
    monkeypatch.setattr(racing, "_CHALLENGERS", dict.fromkeys(racing._CHALLENGERS, 0))
    monkeypatch.setattr(simulation, "_RAYS_FOR_EACH_TEAM", 512)
    forms, bind = [], kernels.step.bind
    monkeypatch.setattr(kernels.step, "bind", lambda visit, teams: forms.append(visit) or bind(visit, teams))
    rejecting = "while (exp(sin(cos(log(rand01())))) > 0.5) NOTE(4, 1);"
    assert_as_c(load(MEMORY | {"trace": MEMORY["trace"] + rejecting}, device="cpu"), rays=20_000)
    assert [(visit.is_uneven, visit.is_serial) for visit in forms] == [(None, None), (True, None), (None, True)]
