"""Keeps a crowd of processes, of which a few are replaced each second, and prints the memory of the
processes whose pids are in the file `watched`. Arguments: seconds, and a JSON list of commands."""

import json
import os
import sys
import time

REPLACED_EACH_SECOND = 8
# It has no factor in common with the crowd's size, so each process has its turn.
STRIDE = 377
QUIET = [(os.POSIX_SPAWN_OPEN, 1, "/dev/null", os.O_WRONLY, 0)]


def numbers(path):
    try:
        with open(path) as file:
            rows = [line.split() for line in file]
    except OSError:  # a descriptor that was closed meanwhile
        return {}
    return {row[0].rstrip(":"): int(row[1]) for row in rows if row[1:] and row[1].isdigit()}


def memory(pids):
    """In bytes."""
    statuses = [numbers(f"/proc/{pid}/status") for pid in pids]
    folder = f"/proc/{pids[0]}/fdinfo"
    descriptors = [numbers(f"{folder}/{name}") for name in os.listdir(folder)]
    maps = {each["map_id"]: each["memlock"] for each in descriptors if "map_type" in each}
    keys = ("VmRSS", "VmHWM", "RssAnon")
    sums = {key: 1024 * sum(each[key] for each in statuses) for key in keys}
    return {**sums, "maps": sum(maps.values()), "descriptors": len(descriptors)}


def start(command):
    return os.posix_spawn(command[0], command, os.environ, file_actions=QUIET)


with open(sys.argv[2]) as file:
    commands = json.load(file)
crowd = [start(command) for command in commands]
open("started", "w").close()
while not os.path.exists("watched"):
    time.sleep(1)
with open("watched") as file:
    watched = file.read().split()
begin = time.monotonic()
for turn in range(int(sys.argv[1]) * REPLACED_EACH_SECOND):
    time.sleep(max(0, begin + turn / REPLACED_EACH_SECOND - time.monotonic()))
    place = turn * STRIDE % len(crowd)
    os.kill(crowd[place], 9)
    assert os.waitpid(crowd[place], 0)[1] == 9, f"{commands[place]} ended by itself"
    crowd[place] = start(commands[place])
    if turn % REPLACED_EACH_SECOND == 0:
        print(json.dumps({**memory(watched), "elapsed": time.monotonic() - begin}), flush=True)
