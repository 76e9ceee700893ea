"""One thread that works a little, beside a pool that has nothing to do."""

import threading
import time


def handle():
    time.sleep(0.01)
    sum(range(100000))


for _ in range(8):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print("ready", flush=True)
input()
for _ in range(40):
    handle()
