"""Federated programs: one JAX function over a server and any number of clients.

A program is ordinary JAX, in which clients are axis 0. ``compile`` splits it into MapReduce phases,
through which an engine streams the clients. docs/federated.md is the manual.
"""

from hlox.fed import _residuals
from hlox.fed._clients import Batches, Clients, batches
from hlox.fed._compile import compile
from hlox.fed._drjax import from_drjax
from hlox.fed._engines import Local, Ray
from hlox.fed._errors import ClientError, Dropout, ProgramError, RunError
from hlox.fed._intrinsics import aggregate, broadcast, map, num_clients, sum
from hlox.fed._means import dp_mean, mean
from hlox.fed._plan import Plan, Stage, load
from hlox.fed._program import program
from hlox.fed._report import Noise, Report

__all__ = [
    "Batches",
    "ClientError",
    "Clients",
    "Dropout",
    "Local",
    "Noise",
    "Plan",
    "ProgramError",
    "Ray",
    "Report",
    "RunError",
    "Stage",
    "aggregate",
    "batches",
    "broadcast",
    "compile",
    "dp_mean",
    "from_drjax",
    "load",
    "map",
    "mean",
    "num_clients",
    "program",
    "sum",
]

_residuals.keep_on_server()
