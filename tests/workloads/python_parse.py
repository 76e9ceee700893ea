"""An allocation-heavy job: parses the standard library, keeps the trees and their text as JSON for
a while, and lets them go. Prints the CPU time that it took."""

import ast
import json
import sys
import sysconfig
import time
from pathlib import Path

sources = [
    path.read_text("utf-8") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
]
print("ready", flush=True)
sys.stdin.readline()
start = time.process_time_ns()
for _ in range(int(sys.argv[1])):
    trees = [ast.parse(source) for source in sources]
    words = json.loads(json.dumps([source.split() for source in sources]))
    del trees, words
print(time.process_time_ns() - start, flush=True)
sys.stdin.readline()
