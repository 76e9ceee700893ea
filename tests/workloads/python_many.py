"""Usage: python_many.py COUNT. Holds about COUNT objects in a shuffled list, and rests."""

import random
import sys


class Order:
    def __init__(self, number):
        self.customer = f"c{number}"
        self.price = number + 0.5
        self.lines = [number]


ORDERS = [Order(number + 1000) for number in range(int(sys.argv[1]) // 5)]
random.Random(1).shuffle(ORDERS)
print("ready", flush=True)
sys.stdin.readline()
