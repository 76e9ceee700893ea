"""A FastAPI service whose endpoints wait, compute, and wait in a task of their own."""

import asyncio
import sys
import time

import uvicorn
from fastapi import FastAPI

app = FastAPI()


async def query(seconds):
    await asyncio.sleep(seconds)


@app.get("/slow")
async def slow():
    await query(0.5)


@app.get("/nested")
async def nested():
    await asyncio.wait_for(asyncio.create_task(query(0.3)), 10)


@app.get("/busy")
async def busy():
    end = time.monotonic() + 0.3
    while time.monotonic() < end:
        pass


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), loop="uvloop", log_level="error")
