/* How many CPUs the process may use. */
#ifndef KEEL_RUNTIME_CPUS_H
#define KEEL_RUNTIME_CPUS_H

/* The least CPU quota of a cgroup and its ancestors, rounded up, or UINT_MAX. `membership` is a
 * file like /proc/self/cgroup, and `mount` is where version 2, or each controller of version 1,
 * lies. */
unsigned cgroup_cpus(const char *membership, const char *mount);

#endif
