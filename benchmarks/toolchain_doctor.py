"""Wall time of `outboard doctor`. Other arguments are passed on; with none, it probes gcc, clang-19 and nvcc."""

import json
import os
import shutil

from measuring import OUTBOARD, Row, alternate, command, parser_for, report

options, arguments = parser_for(__doc__, rounds=3).parse_known_args()
arguments = arguments or [f"--compiler={name}" for name in ("gcc", "clang-19", "nvcc") if shutil.which(name)]
compilers = []


def doctor():
    done = command([*OUTBOARD, "doctor", "--json", *arguments], os.getcwd())
    compilers[:] = json.loads(done.output)["compilers"]
    return done.seconds


seconds = alternate({"doctor": doctor}, options.rounds)["doctor"]
targets = [target for compiler in compilers for target in compiler["targets"]]
note = f"{len(compilers)} compilers, {len(targets)} targets, {sum(target['usable'] for target in targets)} usable"
report([Row(f"`doctor {' '.join(arguments)}`", seconds, note=note)], options)
