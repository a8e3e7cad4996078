#!/bin/bash
# Run: sbatch slurm_array.sh SRC OUT
# A task that is pre-empted or requeued resumes where it stopped.
#SBATCH --job-name=vidprep
#SBATCH --array=0-63
#SBATCH --cpus-per-task=8
#SBATCH --requeue

exec vidprep compress "$1" -o "$2" --shard auto --max-failures 1%
