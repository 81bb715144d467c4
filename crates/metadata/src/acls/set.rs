//! The ACLs, arranged so that those of one resource and one principal are found without a scan.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use imbl::OrdMap;
use odraz_wire::acl::*;

/// The ACLs of one resource pattern, by principal.
pub(super) type Section = BTreeMap<String, Vec<AclRecord>>;

#[derive(Debug, Clone, Default)]
pub struct Acls {
    sections: BTreeMap<(ResourceType, PatternType), OrdMap<String, Arc<Section>>>,
    count: usize,
}

impl Acls {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The ACLs of one resource pattern follow each other.
    pub fn iter(&self) -> impl Iterator<Item = &AclRecord> {
        self.sections.values().flat_map(OrdMap::values).flat_map(|section| section.values().flatten())
    }

    /// The ACLs that a mirror holds, each with the clusters that it passed.
    pub fn of_mirror<'a>(&'a self, mirror: &'a str) -> impl Iterator<Item = (&'a Acl, &'a Vec<String>)> {
        self.iter().filter_map(move |record| Some((&record.acl, &record.claim_of(mirror)?.cluster_ids)))
    }

    pub fn get(&self, acl: &Acl) -> Option<&AclRecord> {
        let section = self.sections.get(&(acl.resource_type, acl.pattern_type))?.get(&acl.resource_name)?;
        section.get(&acl.principal)?.iter().find(|record| record.acl == *acl)
    }

    /// The sections of one type, each with its pattern type and name.
    pub(super) fn of_type(&self, kind: ResourceType) -> impl Iterator<Item = (PatternType, &str, &Section)> {
        let of_kind = self.sections.iter().filter(move |((own, _), _)| *own == kind);
        of_kind
            .flat_map(|((_, pattern), names)| names.iter().map(|(name, acls)| (*pattern, &**name, &**acls)))
    }

    pub(super) fn literal(&self, kind: ResourceType, name: &str) -> Option<&Section> {
        self.sections.get(&(kind, PatternType::LITERAL))?.get(name).map(|section| &**section)
    }

    /// The sections of the prefixes that begin `name`, longest first.
    pub(super) fn prefixed<'a>(
        &'a self,
        kind: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a Section> {
        let (prefixes, mut rest) = (self.sections.get(&(kind, PatternType::PREFIXED)), Some(name));
        std::iter::from_fn(move || {
            loop {
                let (prefix, section) =
                    prefixes?.range::<_, str>((Unbounded, Included(rest?))).next_back()?;
                // No longer prefix of the name can lie before this one.
                let shared = name.bytes().zip(prefix.bytes()).take_while(|(a, b)| a == b).count();
                let matches = shared == prefix.len();
                let next_length = shared.checked_sub(matches.into());
                rest = next_length.map(|length| &name[..name.floor_char_boundary(length)]);
                if matches {
                    return Some(&**section);
                }
            }
        })
    }

    /// Stores the record, or removes its ACL if nobody wants that.
    pub(crate) fn put(&mut self, record: AclRecord) {
        let acl = record.acl.clone();
        let names = self.sections.entry((acl.resource_type, acl.pattern_type)).or_default();
        let section = Arc::make_mut(names.entry(acl.resource_name.clone()).or_default());
        let records = section.entry(acl.principal.clone()).or_default();
        self.count -= records.len();
        records.retain(|other| other.acl != acl);
        if record.is_own() || !record.claims.is_empty() {
            records.insert(records.partition_point(|other| other.acl < acl), record);
        }
        self.count += records.len();
        if records.is_empty() {
            section.remove(&acl.principal);
        }
        if section.is_empty() {
            names.remove(&acl.resource_name);
        }
    }

    pub(crate) fn adopt(&mut self, mirror: &str) {
        let held = self.iter().filter(|record| record.claim_of(mirror).is_some());
        for mut record in held.cloned().collect::<Vec<_>>() {
            let ended = record.claims.extract_if(.., |claim| claim.mirror == mirror);
            record
                .adopted_from
                .extend(ended.map(|claim| claim.cluster_ids.first().cloned().unwrap_or_default()));
            self.put(record);
        }
    }
}
