"""Serves the protocol of ../README.md with librdkafka."""

import json
import os
import sys
import threading

from consumer import ConsumerRole
from producer import ProducerRole
from protocol import Json, Role

HANDLES: dict[int, Role] = {}
OUTPUT = threading.Lock()


def call(handle: int, op: str, args: Json) -> Json:
    if op == "open":
        role = ProducerRole if args["role"] == "producer" else ConsumerRole
        HANDLES[handle] = role(args["properties"])
        return None
    return (HANDLES.pop(handle) if op == "close" else HANDLES[handle]).call(op, args)


def answer(request: Json) -> None:
    reply = {"id": request["id"]}
    try:
        reply["result"] = call(request["handle"], request["op"], request["args"])
    except Exception as error:  # noqa: BLE001 - every failure belongs in the reply
        reply["error"] = repr(error)
    with OUTPUT:
        print(json.dumps(reply), flush=True)


def main() -> None:
    for line in sys.stdin.buffer:
        threading.Thread(target=answer, args=(json.loads(line),)).start()
    # An orderly exit would wait for librdkafka's threads.
    os._exit(0)


if __name__ == "__main__":
    main()
