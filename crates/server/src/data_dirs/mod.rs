//! The node's data folders. One that fails takes only its own partitions offline, until the next start.

mod folder;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use odraz_disk::Disk;
use odraz_settings::NodeSettings;
use odraz_wire::Uuid;
use tokio::sync::Notify;
use tracing::error;

use crate::environment::Environment;
pub use folder::DataDirError;
use folder::Folder;

pub struct DataDirs {
    disk: Arc<dyn Disk>,
    /// Holds the metadata log, and gives the node its directory ID.
    home: Arc<Folder>,
    pub log_dirs: Vec<Arc<LogDir>>,
    /// Woken when a folder fails.
    pub failures: Notify,
}

pub struct LogDir {
    pub path: PathBuf,
    folder: Option<Arc<Folder>>,
    failure: OnceLock<String>,
    pub replica_count: AtomicUsize,
}

impl LogDir {
    pub fn failure(&self) -> Option<&String> {
        self.failure.get()
    }

    pub fn partition_dir(&self, topic: &str, index: i32) -> PathBuf {
        self.path.join(format!("{topic}-{index}"))
    }
}

impl DataDirs {
    pub fn open(env: &Environment, settings: &NodeSettings) -> Result<Self, DataDirError> {
        let open =
            |path: &Path| Folder::open(&*env.disk, path, settings.node_id, env.random_id()).map(Arc::new);
        let home = open(settings.metadata_log_dir.as_ref().unwrap_or(&settings.log_dirs[0]))?;
        let mut dirs = Self { disk: env.disk.clone(), home, log_dirs: Vec::new(), failures: Notify::new() };
        for path in &settings.log_dirs {
            let (folder, failure) =
                match if *path == dirs.home.path { Ok(dirs.home.clone()) } else { open(path) } {
                    Ok(folder) => (Some(folder), None),
                    Err(DataDirError::Io { cause, .. }) => (None, Some(cause)),
                    Err(refusal) => return Err(refusal),
                };
            let dir = Arc::new(LogDir {
                path: path.clone(),
                folder,
                failure: OnceLock::new(),
                replica_count: 0.into(),
            });
            failure.inspect(|cause| dirs.fail(&dir, cause));
            dirs.log_dirs.push(dir);
        }
        Ok(dirs)
    }

    pub fn directory_id(&self) -> Uuid {
        self.home.id
    }

    pub fn metadata_dir(&self) -> PathBuf {
        self.home.path.join("metadata")
    }

    pub fn working(&self) -> impl Iterator<Item = &Arc<LogDir>> {
        self.log_dirs.iter().filter(|dir| dir.failure().is_none())
    }

    fn folders(&self) -> impl Iterator<Item = &Arc<Folder>> {
        let others = self
            .working()
            .filter_map(|dir| dir.folder.as_ref())
            .filter(|folder| !Arc::ptr_eq(folder, &self.home));
        others.chain([&self.home])
    }

    pub fn claim(&self, cluster_id: Uuid) -> Result<(), DataDirError> {
        self.folders().try_for_each(|folder| folder.claim(&*self.disk, cluster_id))
    }

    /// The broker epoch of the last stop, if every folder is as that stop left it.
    pub fn clean_stop_epoch(&self) -> Option<i64> {
        let agrees = |dir: &Arc<LogDir>| {
            dir.folder.as_ref().is_some_and(|folder| folder.clean_stop_epoch == self.home.clean_stop_epoch)
        };
        self.home.clean_stop_epoch.filter(|_| self.log_dirs.iter().all(agrees))
    }

    pub fn mark_clean_stop(&self, broker_epoch: i64) -> std::io::Result<()> {
        self.folders().try_for_each(|folder| folder.mark_clean_stop(&*self.disk, broker_epoch))
    }

    /// The working folders that have this partition. There are two when a disk returns after its replicas were rebuilt.
    pub fn locate(&self, topic: &str, index: i32) -> Vec<&Arc<LogDir>> {
        self.working()
            .filter(|dir| self.disk.exists(&dir.partition_dir(topic, index)).unwrap_or(true))
            .collect()
    }

    pub fn emptiest(&self) -> Option<&Arc<LogDir>> {
        self.working().min_by_key(|dir| dir.replica_count.load(Ordering::Relaxed))
    }

    pub fn fail(&self, dir: &LogDir, cause: &dyn std::fmt::Display) {
        let failure = format!(
            "the data folder {} has failed ({cause}); repair or replace its disk, then restart the node",
            dir.path.display()
        );
        if dir.failure.set(failure.clone()).is_ok() {
            error!("{failure}");
            self.failures.notify_one();
        }
    }

    /// Looks for folders that have gone away. Fails if the node cannot go on. Blocks.
    pub fn probe(&self) -> Result<(), String> {
        for dir in self.working() {
            if let Some(Err(cause)) = dir.folder.as_ref().map(|folder| folder.probe(&*self.disk)) {
                self.fail(dir, &cause);
            }
        }
        let home = self.home.path.display();
        self.home
            .probe(&*self.disk)
            .map_err(|cause| format!("the folder {home}, which holds the metadata, has failed: {cause}"))
    }
}
