# Runs in the Soft-RoCE guest, in the folder of built programs. Each check leaves NAME.out.
#   guest.sh LIBRARY VERBS_PROGRAM
library=$1 verbs=$2

placed() { # NAME COMMAND...
    local name=$1; shift
    PHASEFIT_HUGEPAGES_REPORT=$name.report LD_PRELOAD=$library "$@" >"$name.out" 2>&1
}

"$verbs" "" 1 -1 2 <cases >verbs.out 2>&1

# Starting MPI is slow in the guest, so one job has both cases: the sender has no cache, and the
# receiver has one.
rank=(env UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=rxe0:1 UCX_RNDV_THRESH=65536
    UCX_IB_GID_INDEX="$RXE_GID_INDEX")
resend='LD_PRELOAD=$0:$PWD/count_registrations PHASEFIT_HUGEPAGES_CACHE=$1 exec ./resend >$2 2>&1'
mpirun --allow-run-as-root --host localhost:2 --mca pml ucx --mca btl self --mca osc ^ucx \
    --mca opal_common_ucx_tls any --mca opal_common_ucx_devices any \
    -n 1 "${rank[@]}" sh -c "$resend" "$library" 0 uncached.out : \
    -n 1 "${rank[@]}" sh -c "$resend" "$library" $((64 << 20)) cached.out

# The pool is smaller than what the stress holds, so it is empty at the forks.
placed default ./stress 1 10 2
PHASEFIT_HUGEPAGES_SOURCE=pool placed pool ./stress 2 30 4

echo never >/sys/kernel/mm/transparent_hugepage/enabled
mount -t cgroup2 none /sys/fs/cgroup
echo +hugetlb >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/job
echo $$ >/sys/fs/cgroup/job/cgroup.procs
echo $((4 << 20)) >/sys/fs/cgroup/job/hugetlb.2MB.max
placed limited ./stress 3 15 2

echo 0 >/proc/sys/vm/nr_hugepages
placed nothing ./stress 4 10 2
