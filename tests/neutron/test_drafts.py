"""A C monitor's SAVE also runs in drafts, for its size and its errors. Those must leave no trace."""

import os
import sys
from pathlib import Path

import pytest

from outboard import neutron

SPOOL = r"""DEFINE COMPONENT Spool SETTING PARAMETERS ()
SHARE
%{
#include <fcntl.h>
%}
DECLARE
%{
  FILE *spool;
%}
INITIALIZE
%{
  spool = fopen("spool", "w");
%}
TRACE
%{
  fprintf(spool, "%d\n", x > 0);
%}
SAVE
%{
  double count = 0, sum = 0, weight;
  fflush(spool);
  BEFORE;
  FILE *file = fopen("READ", "r");
  while (file && fscanf(file, "%lf", &weight) == 1) count++, sum += weight;
  DETECTOR_OUT_0D("Spool", count, sum, sum);
  AFTER;
%}
END
"""
INSTRUMENT = """DEFINE INSTRUMENT spooling()
TRACE
COMPONENT source = Source_simple(radius=0.01, dist=1, focus_xw=0.01, focus_yh=0.01, lambda0=4, dlambda=1)
  AT (0, 0, 0) ABSOLUTE
SPLIT 4 COMPONENT it = Spool() AT (0, 0, 1) ABSOLUTE
END
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(before="", read="spool", after=""):
        monkeypatch.chdir(tmp_path)
        Path("Spool.comp").write_text(SPOOL.replace("BEFORE", before).replace("READ", read).replace("AFTER", after))
        Path("spooling.instr").write_text(INSTRUMENT)
        return neutron.Instrument("spooling.instr", device="cpu").run(rays=400, seed=1).monitors["it"]

    return run


def test_a_draft_removes_no_file_and_runs_no_command(run):
    commands = 'system("echo system >> log"); pclose(popen("echo popen >> log", "r"));'
    monitor = run(commands, after='rename("spool", "old"); unlink("spool"); remove("spool"); remove("old")')
    assert monitor.N == 1600
    assert 30 < monitor.ERR < 50  # of 400 coins that count 4 each
    assert Path("log").read_text() == "system\npopen\n"


@pytest.mark.skipif(sys.platform != "linux", reason="it takes the kernel's help")
def test_a_draft_changes_nothing_by_other_calls(run):
    before = 'write(open("log", O_WRONLY | O_CREAT | O_APPEND, 0600), "x", 1); mkstemp((char[]){"ownXXXXXX"})'
    assert run(before, after='truncate("spool", 0); unlinkat(AT_FDCWD, "spool", 0)').N == 1600
    assert Path("log").read_text() == "x"
    assert sum(name.startswith("own") for name in os.listdir()) == 1


def test_a_monitor_that_cannot_draft_is_all_in_doubt(run):
    monitor = run('system("sort spool > sorted")', read="sorted")
    assert monitor.ERR == monitor.I > 0
