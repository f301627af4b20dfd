"""Clients that keep a lab host's server busy, with streamed completions back to back."""

from contextlib import contextmanager

from tests.lab.waiting import wait_until

# Each line is the time and how a request went: begun (at its first token), whole or cut.
CLIENT = """
import http.client, json, sys, time
body = json.dumps({"prompt": "Once", "max_tokens": int(sys.argv[2]), "ignore_eos": True, "stream": True})
while True:
    begun = False
    text = b""
    try:
        connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
        connection.request("POST", "/v1/completions", body)
        response = connection.getresponse()
        if response.status == 200 and response.read(1):
            begun = True
            print(time.monotonic(), "begun", flush=True)
            text = response.read()
        connection.close()
    except (OSError, http.client.HTTPException):
        pass
    if begun:
        print(time.monotonic(), "whole" if b"[DONE]" in text else "cut", flush=True)
    else:
        time.sleep(0.02)
"""
# Their lengths differ, so that they seldom end together.
TOKENS = (40, 53)


@contextmanager
def steady_clients(host, port=8000):
    """Gives a function that returns the times of the requests that went a certain way."""

    def times(outcome):
        lines = map(str.split, host.output("cat /srv/traffic.*", check=False).splitlines())
        return sorted(float(words[0]) for words in lines if words[1:] == [outcome])

    host.write("/srv/traffic-client", CLIENT)
    for tokens in TOKENS:
        output = f"StandardOutput=truncate:/srv/traffic.{tokens}"
        host.run(f"systemd-run -u traffic-{tokens} -p {output} python3 /srv/traffic-client {port} {tokens}")
    try:
        wait_until(lambda: len(times("begun")) >= len(TOKENS), 120, "the clients")
        yield times
    finally:
        host.run("systemctl stop 'traffic-*'; rm /srv/traffic.*")
