#!/bin/bash
# Runs `sbatch --wait ARGUMENTS` on a Slurm of one node, whose state is in FOLDER.
# It has no authentication, so start it in namespaces of its own, which also end its daemons:
#   unshare --net --pid --fork --kill-child --mount-proc one_node_slurm.sh FOLDER ARGUMENTS
set -euo pipefail
[ $$ = 1 ] || { echo "error: start this under unshare" >&2; exit 2; }
folder=$1
shift
ip link set lo up
ip address add 127.0.0.2/8 dev lo
export SLURM_CONF=$folder/slurm.conf
mkdir -p "$folder/state" "$folder/spool"
cat > "$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
SelectType=select/cons_tres
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=8 RealMemory=32000
PartitionName=main Nodes=ALL Default=YES State=UP
END
slurmctld
slurmd
sbatch --wait "$@"
squeue --noheader --states=pending,running --format=%j > "$folder/left"
