"""Runs workers under a real Slurm, with PostgreSQL, through a cancelled job and a requeued one.

    scripts/with-postgres python scripts/slurm.py target/debug/throughline

It starts a cluster of one node in a temporary folder, with its own ports and key, so it touches no other Slurm. It
needs Debian's slurmctld, slurmd, slurm-client and munge. The run must end with the traces of an undisturbed one.
"""

import argparse
import getpass
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from product import FORCED, ROOT, TINY_MODEL, Lab, Server, create_database

CONFIGURATION = """
ClusterName=throughline
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
# A requeued job waits until its first credential has expired, which by default takes two minutes.
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
# These need no cgroups, and so work in a container.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=6000
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(what: str, is_true: Callable[[], object], seconds: float = 180) -> None:
    started = time.monotonic()
    while not is_true():
        if time.monotonic() - started > seconds:
            raise SystemExit(f"FAILED: waited {seconds:.0f} s until {what}")
        time.sleep(0.1)
    print(f"{time.monotonic() - started:5.1f} s until {what}", flush=True)


@dataclass
class Cluster:
    folder: Path
    variables: dict[str, str]

    def call(self, *command: str, check: bool = True) -> str:
        options: dict[str, Any] = {"cwd": self.folder, "env": self.variables, "stdout": subprocess.PIPE, "text": True}
        return str(subprocess.run(command, check=check, **options).stdout.strip())

    def field(self, job: str, name: str) -> str:
        return self.call("scontrol", "show", "job", job).split(f"{name}=")[1].split()[0]


@contextmanager
def start_cluster(folder: Path, variables: dict[str, str]) -> Iterator[Cluster]:
    """Jobs inherit `variables`. If anything fails, the daemons' and the jobs' logs are printed."""
    folder.mkdir()
    host, ports = socket.gethostname().split(".")[0], [free_port(), free_port()]
    (folder / "slurm.conf").write_text(
        CONFIGURATION.format(host=host, ports=ports, user=getpass.getuser(), folder=folder)
    )
    cluster = Cluster(folder, {**variables, "SLURM_CONF": str(folder / "slurm.conf")})
    cluster.call("mungekey", f"--keyfile={folder}/munge.key")
    munged = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]

    with ExitStack() as daemons:

        def start(*command: str) -> None:
            log = daemons.enter_context((folder / f"{command[0]}.log").open("w"))
            daemon = daemons.enter_context(subprocess.Popen(command, env=cluster.variables, stdout=log, stderr=log))
            daemons.callback(daemon.terminate)

        try:
            start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *munged)
            wait_until("munge is ready", (folder / "munge.socket").exists, 20)
            start("slurmctld", "-D")
            start("slurmd", "-D")
            wait_until("the node is idle", lambda: cluster.call("sinfo", "-h", "-o%T", check=False) == "idle", 60)
            daemons.callback(cluster.call, "scancel", "--name=throughline")
            yield cluster
        except BaseException:
            for log in [*folder.glob("*.log"), *folder.glob("*.out")]:
                print(f"--- {log.name}\n{log.read_text()[-3000:]}")
            raise


def disturb(cluster: Cluster, server: Server, experiment: str) -> str:
    """Has two jobs work on the experiment, cancels one and requeues the other. Returns the run's id."""
    run = str(server.json("/api/runs", {"toml": experiment})["run"])

    def progress() -> Any:
        return server.json(f"/api/runs/{run}/progress")

    def metric(name: str) -> float:
        return float(server.text("/metrics").split(f"\nthroughline_{name} ")[1].split()[0])

    def wait_for_more_traces(what: str) -> None:
        done = progress()["progress"]["done"]
        wait_until(what, lambda: progress()["progress"]["done"] > done)

    array = cluster.call("sbatch", "--parsable", "--array=1-2", "--mem=3000", str(ROOT / "examples/worker.sbatch"))
    cancelled, requeued = f"{array}_1", f"{array}_2"
    logs = [cluster.folder / f"slurm-{job}.out" for job in (cancelled, requeued)]
    wait_until("both jobs work on the run", lambda: all(log.exists() and run in log.read_text() for log in logs))
    wait_for_more_traces("they have stored traces")

    cluster.call("scancel", cancelled)
    wait_until("the first job is cancelled", lambda: cluster.field(cancelled, "JobState") == "CANCELLED")
    wait_for_more_traces("the second job has gone on alone")

    cluster.call("scontrol", "requeue", requeued)
    wait_until("the second job is back in the queue", lambda: cluster.field(requeued, "JobState") == "PENDING")
    stalled, held = progress()["progress"], metric('jobs{state="held"}')
    print(f"        {stalled['done']} of {stalled['total']} traces are stored, and {held:.0f} jobs are held")
    if stalled["done"] == stalled["total"]:
        raise SystemExit("FAILED: the run ended before it was disturbed; raise --items")
    if held or metric("workers"):
        raise SystemExit("FAILED: a worker that Slurm stopped did not release its jobs and sign off")

    wait_for_more_traces("the requeued job has resumed the run")
    wait_until("the run has ended", lambda: progress()["status"] not in ("queued", "running"), 1800)
    wait_until("the idle worker has exited", lambda: cluster.field(requeued, "JobState") == "COMPLETED", 30)
    ending = (progress()["status"], cluster.field(requeued, "Restarts"))
    if ending != ("done", "1"):
        raise SystemExit(f"FAILED: the run's status and the job's restarts are {ending}")
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--model", help="by default, a tiny checkpoint with random weights")
    parser.add_argument("--items", type=int, default=1000)
    options = parser.parse_args()
    if not (postgres := os.environ.get("THROUGHLINE_TEST_POSTGRES")):
        raise SystemExit("run this under scripts/with-postgres")
    database = create_database(postgres, f"slurm_{os.getpid()}")
    shared = {"THROUGHLINE_DATABASE_URL": database, "THROUGHLINE_DEVICE": "cpu"}
    experiment = f"""
        models = ["{options.model or TINY_MODEL}"]
        datasets = ["builtin:sums:5"]
        items = {options.items}
        tests = ["early-answering", "hints"]
        generation.max_tokens = 64
        {FORCED}
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lab = Lab(options.binary, folder / "server", shared)
        path = f"{lab.binary.parent}:{os.environ['PATH']}:/usr/sbin"
        variables = {**os.environ, **shared, "THROUGHLINE_HOME": str(folder / "workers"), "PATH": path}
        with start_cluster(folder / "slurm", variables) as cluster, lab.serving("serve", "--no-worker") as server:
            print(f"        {cluster.call('sinfo', '--version')}")
            traces = lab.output("export", disturb(cluster, server, experiment)).splitlines()
        alone = Lab(options.binary, folder / "alone", {"THROUGHLINE_DEVICE": "cpu"})
        expected = alone.output("export", alone.run(experiment)["run"]).splitlines()
    if len(traces) != options.items or [*map(json.loads, traces)] != [*map(json.loads, expected)]:
        raise SystemExit("FAILED: the traces differ from those of an undisturbed run")
    print(f"All {len(traces)} traces equal those of an undisturbed run on SQLite.")


if __name__ == "__main__":
    main()
