"""The requests of wait_mix.py, as a Flask application. Each answer has the times so far."""

import flask
import wait_mix

application = flask.Flask(__name__)


@application.route("/<int:number>")
def page(number):
    wait_mix.handle(number)
    return wait_mix.spent


@application.route("/")
def home():
    return {}
