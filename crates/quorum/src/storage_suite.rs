//! openraft's own checks of the storage contract.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use odraz_disk::MemoryDisk;
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};

use crate::error::Fate;
use crate::machine::Machine;
use crate::store::Store;
use crate::types::{MemberId, Runtime, Types};
use crate::{Blocking, BoxFuture, Peer, QuorumConfig, StateMachine, Transport};

impl From<u64> for MemberId {
    fn from(number: u64) -> Self {
        Self { node: number.try_into().unwrap(), directory: 1 }
    }
}

/// The suite applies no commands and sends no messages.
struct Bare;

impl StateMachine for Bare {
    fn apply(&self, _: u64, _: &[u8]) -> Result<(), String> {
        Err("unexpected command".into())
    }

    fn snapshot(&self) -> Vec<u8> {
        Vec::new()
    }

    fn restore(&self, _: u64, _: &[u8]) -> Result<(), String> {
        Ok(())
    }
}

impl Transport for Bare {
    fn call(&self, _: &Peer, _: Bytes) -> BoxFuture<'static, io::Result<Bytes>> {
        Box::pin(async { Err(io::ErrorKind::NotConnected.into()) })
    }
}

impl StoreBuilder<Types, Store, Machine> for Bare {
    async fn build(&self) -> Result<((), Store, Machine), StorageError<Types>> {
        let node = Peer { id: 0, address: "here".into() };
        let disk = Arc::new(MemoryDisk::new());
        let mut config =
            QuorumConfig::new(node.clone(), vec![node], "/quorum".into(), disk, Arc::new(Bare), 1);
        config.blocking = Blocking::Inline;
        let store = Store::open(&config, Fate::default(), |_| Ok(())).await.unwrap();
        Ok(((), store.clone(), Machine::open(Arc::new(Bare), store, Fate::default()).unwrap()))
    }
}

#[tokio::test(start_paused = true)]
async fn storage_keeps_the_contract_of_openraft() {
    Runtime::scope(1, Suite::test_all(Bare)).await.unwrap();
}
