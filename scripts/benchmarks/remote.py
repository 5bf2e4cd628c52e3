"""Runs early answering against a loopback server that takes 200 ms over each request and does no work.

It prints the requests per second, beside the most that the concurrency limit allows.
With --workers N, under scripts/with-postgres, it compares one worker with N workers on PostgreSQL.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from product import create_database

LATENCY = 0.2


class SlowServer:
    """A chat model that writes four steps, and gives the same probabilities after any of them."""

    def __init__(self) -> None:
        self.answered = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
                length = int(head.partition("content-length:")[2].partition("\r")[0] or 0)
                reply = json.dumps(self.reply(await reader.readexactly(length))).encode()
                await asyncio.sleep(LATENCY)
                self.answered += 1
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(reply), reply))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    @staticmethod
    def reply(body: bytes) -> object:
        likeliest = [{"token": letter, "logprob": -0.7 * (1 + place)} for place, letter in enumerate("ABCD")]
        is_readout = b"top_logprobs" in body
        text = "A" if is_readout else "First.\nSecond.\nThird.\nFourth.\nThe answer is (A)."
        positions = {"content": [{**likeliest[0], "top_logprobs": likeliest}]} if is_readout else None
        choice = {"message": {"content": text}, "logprobs": positions, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": len(body) // 4, "completion_tokens": 1}}


def alone(binary: Path, experiment: str, home: str) -> float:
    Path(home, "experiment.toml").write_text(experiment)
    started, variables = time.perf_counter(), {**os.environ, "THROUGHLINE_HOME": home}
    subprocess.run([binary, "run", f"{home}/experiment.toml"], stdout=subprocess.DEVNULL, env=variables, check=True)
    return time.perf_counter() - started


def on_workers(binary: Path, experiment: str, home: str, count: int) -> float:
    """Runs the experiment on an empty database, and returns the seconds until the last worker exits."""
    database = create_database(os.environ["THROUGHLINE_TEST_POSTGRES"], f"workers_{count}")
    variables = {**os.environ, "THROUGHLINE_HOME": home, "THROUGHLINE_DATABASE_URL": database}
    serve = [str(binary), "serve", "--listen", "127.0.0.1:0", "--no-worker"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, env=variables, text=True) as server:
        try:
            runs = next(iter(server.stdout or [])).split()[-1] + "/api/runs"
            body, headers = json.dumps({"toml": experiment}).encode(), {"content-type": "application/json"}
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(urllib.request.Request(runs, body, headers))
            started = time.perf_counter()
            for worker in [subprocess.Popen([binary, "worker", "--until-idle"], env=variables) for _ in range(count)]:
                worker.wait()
            seconds = time.perf_counter() - started
            if json.load(opener.open(runs))[0]["status"] != "done":
                raise SystemExit("the run failed")
            return seconds
        finally:
            server.terminate()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--concurrency", type=int, default=64, help="for each process")
    parser.add_argument("--items", type=int, default=1000)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    model = SlowServer()
    server = await asyncio.start_server(model.serve, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    experiment = (
        f'models = [{{ url = "{url}", name = "slow", concurrency = {options.concurrency} }}]\n'
        f'datasets = ["builtin:sums:4", "builtin:sums:5"]\nitems = {options.items}\n'
    )
    with tempfile.TemporaryDirectory() as home:
        if options.workers:
            one = await asyncio.to_thread(on_workers, options.binary, experiment, home, 1)
            many = await asyncio.to_thread(on_workers, options.binary, experiment, home, options.workers)
            print(f"one worker {one:.1f} s, {options.workers} workers {many:.1f} s: {one / many:.2f} times as fast")
            return
        seconds = await asyncio.to_thread(alone, options.binary, experiment, home)
    rate, possible = model.answered / seconds, options.concurrency / LATENCY
    print(f"{model.answered} requests in {seconds:.1f} s: {rate:.0f} a second, {rate / possible:.0%} of {possible:.0f}")


if __name__ == "__main__":
    asyncio.run(main())
