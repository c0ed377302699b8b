"""Uses a gateway through redis-py, and prints what it answers as JSON. Arguments: port, password."""
import json
import sys

import redis

client = redis.Redis("127.0.0.1", int(sys.argv[1]), password=sys.argv[2], client_name="test", decode_responses=True)


def error_of(call):
    try:
        call()
    except redis.ResponseError as error:
        return str(error)


pipeline = client.pipeline(transaction=False).get("card:2").get("user:3").exists("user:1", "user:3")
print(json.dumps({
    "get": json.loads(client.get("user:1")),
    "hgetall": client.hgetall("user:2"),
    "pipeline": pipeline.execute(),
    "wait": client.execute_command("CS.WAIT"),
    "role": client.info()["role"],
    "arity": client.command()["get"]["arity"],
    "unknown": "no cache" in error_of(lambda: client.get("other:1")),
    "transaction": "transaction=False" in error_of(client.pipeline().get("user:1").execute),
}, separators=(",", ":")))
