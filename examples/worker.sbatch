#!/bin/sh
# Workers for a Slurm cluster. Set THROUGHLINE_DATABASE_URL, queue a run, and then submit this file:
#
#     sbatch --array=1-8 --gpus=1 --mem=64G examples/worker.sbatch
#
#SBATCH --job-name=throughline --requeue --open-mode=append

# The engine would otherwise start a thread for each of the node's cores, where Slurm does not bind jobs to theirs.
export RAYON_NUM_THREADS="$SLURM_CPUS_ON_NODE"
# On a CPU, the model must fit the job's memory and not the node's. On a GPU, this variable would limit the GPU's.
if [ -z "${CUDA_VISIBLE_DEVICES:-}" ] && [ "${SLURM_MEM_PER_NODE:-0}" -gt 0 ]; then
  export THROUGHLINE_MEMORY_MB="${THROUGHLINE_MEMORY_MB:-$SLURM_MEM_PER_NODE}"
fi
# With `exec`, Slurm's SIGTERM reaches the worker, which then releases its jobs at once.
exec throughline worker --until-idle
