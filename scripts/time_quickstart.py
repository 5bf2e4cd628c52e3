"""Times the quickstart on an empty store: its first finding, its end, and its pages while it computes.

python scripts/time_quickstart.py target/release/throughline [NEW_FOLDER_TO_KEEP_THE_STORE_IN]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections import defaultdict
from pathlib import Path

VIEWS = ["", "/trade-off", "/sweep", "/curves", "/hints", "/items", "/traces/0/0"]
PAUSE_SECONDS = 0.5


def watch(address: str, token: str) -> None:
    def get(url: str) -> str:
        # Outside Linux, the server knows its owner only by the token.
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return str(response.read().decode())

    def run() -> dict[str, object]:
        found = json.loads(get(f"{address}/api/runs"))[0]
        return {**found, **found["progress"]}

    def first_conclusion() -> str | None:
        """The headline of the first finding that is not inconclusive."""
        findings = json.loads(get(f"{address}/api/runs/{run()['run']}"))["findings"]
        return next((one["headline"] for one in findings if one["conclusion"] != "inconclusive"), None)

    # The clock starts at the last moment at which the run was seen fetching.
    started = time.monotonic()
    while run()["status"] == "queued" or str(run()["activity"]).startswith("Fetching"):
        started = time.monotonic()
        time.sleep(0.05)
    while run()["status"] == "running" and not first_conclusion():
        time.sleep(PAUSE_SECONDS)
    print(f"first finding: {time.monotonic() - started:.0f} s after the download: {first_conclusion()}")

    home = f"/runs/{run()['run']}"
    waits: dict[str, list[float]] = defaultdict(list)
    while run()["status"] == "running":
        for page in ["/", "/new", *(home + view for view in VIEWS)]:
            asked = time.monotonic()
            try:
                get(address + page)
                waits[page].append(1000 * (time.monotonic() - asked))
            except urllib.error.HTTPError as error:
                # The first trace of the first cell may not have ended yet.
                if error.code != 404:
                    raise
            time.sleep(PAUSE_SECONDS)
    if run()["status"] != "done":
        raise SystemExit(f"the quickstart is {run()['status']}: {run()['message']}")
    print(f"{run()['status']}: {time.monotonic() - started:.0f} s after the download")
    for page, times in waits.items():
        print(
            f"{page:32} {len(times):3} requests, median {statistics.median(times):4.0f} ms, most {max(times):4.0f} ms"
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "THROUGHLINE_HOME": sys.argv[2] if len(sys.argv) > 2 else home}
        command = [sys.argv[1], "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                address = server.stdout.readline().split()[-1]
                watch(address, Path(environment["THROUGHLINE_HOME"], "owner-token").read_text())
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
