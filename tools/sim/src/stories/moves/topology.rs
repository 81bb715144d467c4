//! Which cluster mirrors a topic from which, as the operator has been told.

use std::collections::BTreeMap;
use std::iter::successors;

use crate::cluster::Site;

#[derive(Debug)]
pub struct Topology {
    /// Where the applications write.
    pub home: Site,
    /// A cluster that has no source and is not the home is a stray: a former home, which is still writable.
    pub sources: BTreeMap<Site, Site>,
}

impl Topology {
    /// The cluster itself, its source, that one's source, and so on.
    fn chain(&self, site: Site) -> impl Iterator<Item = Site> {
        successors(Some(site), |site| self.sources.get(site).copied())
    }

    /// Whether `site` is `origin`, or gets its records from there.
    pub fn is_fed_by(&self, site: Site, origin: Site) -> bool {
        self.chain(site).any(|link| link == origin)
    }

    pub fn is_stray(&self, site: Site) -> bool {
        site != self.home && !self.sources.contains_key(&site)
    }

    /// Whether `site` could begin to mirror `source`, and would then get the home's records.
    pub fn may_follow(&self, site: Site, source: Site) -> bool {
        self.is_fed_by(source, self.home)
            && !self.is_fed_by(source, site)
            && self.sources.get(&site) != Some(&source)
    }

    pub fn move_home(&mut self, site: Site) {
        self.sources.remove(&site);
        self.home = site;
    }
}
