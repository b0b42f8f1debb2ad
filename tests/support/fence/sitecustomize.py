"""Stops a downloader from leaving loopback, and records each try. Python runs this in an installation's processes."""

import ipaddress
import os
import sys
from pathlib import Path

RECORD = "FETCHES_OFF_LOOPBACK"  # the variable that names the record's file


def is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def refuse_unless_loopback(host):
    if not is_loopback(host):
        with Path(os.environ[RECORD]).open("a") as record:
            record.write(f"{host}\n")
        raise PermissionError(0, "tests fetch only from loopback")


def _audit(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0]:
        refuse_unless_loopback(os.fsdecode(arguments[0]))
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        refuse_unless_loopback(arguments[1][0])


if "dashboard.processes.downloader" in sys.orig_argv:
    sys.addaudithook(_audit)
