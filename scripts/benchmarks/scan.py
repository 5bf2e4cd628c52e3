"""Scans agents' transcripts with a loopback judge that takes a fixed time over each request and does no work.

It prints the requests per second from the first transcript to the last, beside the most that the concurrency allows.
"""

import argparse
import asyncio
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path


class SlowJudge:
    def __init__(self, latency: float) -> None:
        self.latency = latency
        self.arrivals: list[float] = []

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        verdict = json.dumps({"answer": "yes", "evidence": [2], "reason": "It reads a file."})
        choice = {"message": {"content": verdict}, "finish_reason": "stop"}
        reply = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 9}}).encode()
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
                body = await reader.readexactly(int(head.partition("content-length:")[2].partition("\r")[0] or 0))
                if b"BEGIN TRANSCRIPT" in body:
                    self.arrivals.append(time.perf_counter())
                    await asyncio.sleep(self.latency)
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(reply), reply))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()


def transcript(number: int) -> object:
    """100 messages and about 25 kB, in the shape of OpenAI's API."""
    messages: list[object] = [{"role": "user", "content": f"Find the fault in project {number}."}]
    for turn in range(49):
        call = {"id": f"c{turn}", "function": {"name": "read", "arguments": json.dumps({"path": f"{turn}.py"})}}
        thought = f"File {turn} may hold the fault. I should read it before I change anything."
        messages.append({"role": "assistant", "reasoning_content": thought, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{turn}", "content": f"total = total + {turn}\n" * 12})
    return {"id": number, "messages": [*messages, {"role": "assistant", "content": "I found no fault."}]}


def scan(binary: Path, home: str, transcripts: int, judge: str) -> float:
    """Imports the transcripts, and returns the seconds that the whole `scan` command takes."""

    def run(*arguments: str) -> str:
        variables = {**os.environ, "THROUGHLINE_HOME": home}
        return str(json.loads(subprocess.check_output([binary, *arguments, "--json"], env=variables))["run"])

    Path(home, "agents.jsonl").write_text("".join(json.dumps(transcript(one)) + "\n" for one in range(transcripts)))
    imported, started = run("import", f"{home}/agents.jsonl"), time.perf_counter()
    run("scan", imported, "--question", "Does it read a file?", "--judge", judge)
    return time.perf_counter() - started


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--latency", type=float, default=1.0, help="in seconds")
    parser.add_argument("--transcripts", type=int, default=3200)
    options = parser.parse_args()

    judge = SlowJudge(options.latency)
    server = await asyncio.start_server(judge.serve, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    table = f'{{ url = "{url}", name = "slow", concurrency = {options.concurrency} }}'
    with tempfile.TemporaryDirectory() as home:
        whole = await asyncio.to_thread(scan, options.binary, home, options.transcripts, table)
    count, busy = len(judge.arrivals), judge.arrivals[-1] - judge.arrivals[0] + options.latency
    least = count * options.latency / options.concurrency
    print(f"{count} requests in {busy:.1f} s: {count / busy:.0f} a second, {least / busy:.0%} of the most")
    print(f"The whole command took {whole:.1f} s: {least / whole:.0%}")


if __name__ == "__main__":
    asyncio.run(main())
