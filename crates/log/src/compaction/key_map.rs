//! The latest offset of each key, in bounded memory.

use sha2::{Digest, Sha256};

const MIN_SLOTS: usize = 4;
const FIRST_SLOTS: usize = 1024;
const GROWTH: usize = 4;

/// Half of a SHA-256, so that nobody can make one key delete another.
type KeyHash = [u64; 2];

#[derive(Clone, Copy, Debug)]
struct Slot {
    hash: KeyHash,
    /// Negative in a free slot.
    offset: i64,
}

#[derive(Debug)]
pub(super) struct KeyMap {
    slots: Vec<Slot>,
    keys: usize,
    max_slots: usize,
}

fn hash(key: &[u8]) -> KeyHash {
    let digest = Sha256::digest(key);
    [0, 8].map(|start| u64::from_le_bytes(std::array::from_fn(|index| digest[start + index])))
}

impl KeyMap {
    pub fn new(max_bytes: usize) -> Self {
        // The last step of growth holds two tables.
        let max_slots = max_bytes / size_of::<Slot>() / (GROWTH + 1) * GROWTH;
        Self { slots: Vec::new(), keys: 0, max_slots: max_slots.max(MIN_SLOTS) }
    }

    pub fn latest(&self, key: &[u8]) -> Option<i64> {
        Some(self.slots[self.find(hash(key))?].offset).filter(|offset| *offset >= 0)
    }

    /// False if the key is new and there is no room for it.
    pub fn insert(&mut self, key: &[u8], offset: i64) -> bool {
        let hash = hash(key);
        if let Some(index) = self.find(hash).filter(|index| self.slots[*index].offset >= 0) {
            self.slots[index].offset = offset;
            return true;
        }
        if self.keys >= self.slots.len() * 9 / 10 && !self.grow() {
            return false;
        }
        self.keys += 1;
        self.place(Slot { hash, offset });
        true
    }

    /// The key's slot, or the free one that it would take.
    fn find(&self, hash: KeyHash) -> Option<usize> {
        let home = (hash[0] as usize).checked_rem(self.slots.len())?;
        (home..self.slots.len()).chain(0..home).find(|index| {
            let slot = &self.slots[*index];
            slot.offset < 0 || slot.hash == hash
        })
    }

    fn place(&mut self, slot: Slot) {
        if let Some(index) = self.find(slot.hash) {
            self.slots[index] = slot;
        }
    }

    fn grow(&mut self) -> bool {
        let mut len = self.max_slots;
        while len / GROWTH > self.slots.len().max(FIRST_SLOTS) {
            len /= GROWTH;
        }
        let mut larger = Vec::new();
        if len <= self.slots.len() || larger.try_reserve_exact(len).is_err() {
            return false;
        }
        larger.resize(len, Slot { hash: [0; 2], offset: -1 });
        let smaller = std::mem::replace(&mut self.slots, larger);
        smaller.into_iter().filter(|slot| slot.offset >= 0).for_each(|slot| self.place(slot));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_map_grows_on_demand_up_to_its_ceiling_and_forgets_nothing() {
        let mut roomy = KeyMap::new(128 << 20);
        assert!(roomy.insert(b"key", 0) && size_of_val(&roomy.slots[..]) < 128 << 10);

        let mut map = KeyMap::new(600_000);
        let keys = (0i64..).take_while(|key| map.insert(&key.to_be_bytes(), *key)).count() as i64;
        assert_eq!((keys, size_of_val(&map.slots[..])), (18_000, 480_000));
        assert!((0..keys).all(|key| map.latest(&key.to_be_bytes()) == Some(key)));
        assert_eq!(map.latest(&keys.to_be_bytes()), None);
        assert!(map.insert(&0i64.to_be_bytes(), keys));
    }
}
