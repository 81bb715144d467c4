//! Finds how much memory this process may use.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// From here on a limit changes no bound that matters, so the node has no need to hear of it.
const AMPLE_BYTES: u64 = 8 << 30;

/// The lowest of the limits on its control groups, on its data segment and of the machine, if that is small.
pub fn tight_limit_bytes() -> Option<u64> {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let of_groups = of_control_groups(&read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup"));
    let limits = [of_groups, getrlimit(Resource::Data).current, of_machine(&read("/proc/meminfo"))];
    limits.into_iter().flatten().min().filter(|limit| *limit < AMPLE_BYTES)
}

/// A container sees its own group at the root, whatever path it is told, so each ancestor is tried.
fn of_control_groups(memberships: &str, root: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    memberships.lines().filter_map(limit_of).min()
}

fn of_machine(meminfo: &str) -> Option<u64> {
    let total = meminfo.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    total.trim().strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_a_group_counts_in_both_versions() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("slice/memory.max", "536870912\n"),
            ("slice/unit/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "268435456\n"),
        ];
        for (name, limit) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        assert_eq!(of_control_groups("0::/slice/unit\n", root.path()), Some(512 << 20));
        assert_eq!(of_control_groups("3:cpu:/\n4:memory:/of/the/host\n", root.path()), Some(256 << 20));
        assert_eq!(of_control_groups("0::/\n", root.path()), None);
        assert_eq!(of_machine("MemTotal:        2048 kB\nMemFree: 1 kB\n"), Some(2 << 20));
    }
}
