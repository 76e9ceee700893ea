"""A WSGI application that answers with its worker's pid."""

import json
import os


def render():
    return json.dumps([{"row": str(number)} for number in range(20000)])


def application(environment, start_response):
    render()
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]
