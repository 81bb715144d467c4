//! A tenure is a time in which one cluster takes a topic's writes. The checkers ask what each passed on to the next.

use std::collections::BTreeMap;
use std::ops::Index;

use tokio_util::sync::CancellationToken;

use crate::checks::Logs;
use crate::cluster::{Site, Topic};

pub type TenureId = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opening {
    Creation,
    Failover,
    /// To the only mirror with `mode=sync`, from a topic with `min.insync.mirrors=1`.
    SyncFailover,
    Switchover,
    /// The applications stay where they are, and what is written here is to be undone.
    Drill,
}

pub struct Tenure {
    pub topic: Topic,
    pub site: Site,
    pub opening: Opening,
    /// What the cluster held when the operator was told that it is writable.
    pub inherited: Logs,
    /// The topic's next home.
    pub successor: Option<TenureId>,
    pub ended: CancellationToken,
    /// The cluster may have been opened anew, which a client that has stayed there cannot tell.
    is_superseded: bool,
}

#[derive(Default)]
pub struct Tenures {
    all: Vec<Tenure>,
    homes: BTreeMap<Topic, TenureId>,
}

impl Tenures {
    /// To be called before the cluster is asked to open the topic.
    pub fn expect(&mut self, topic: Topic, site: Site) {
        let earlier = self.all.iter_mut().filter(|tenure| (tenure.topic, tenure.site) == (topic, site));
        earlier.for_each(|tenure| tenure.is_superseded = true);
    }

    pub fn open(&mut self, topic: Topic, site: Site, opening: Opening, inherited: Logs) -> TenureId {
        let (id, ended) = (self.all.len(), CancellationToken::new());
        self.all.push(Tenure {
            topic,
            site,
            opening,
            inherited,
            successor: None,
            ended,
            is_superseded: false,
        });
        if opening != Opening::Drill
            && let Some(previous) = self.homes.insert(topic, id)
        {
            self.all[previous].successor = Some(id);
            self.all[previous].ended.cancel();
        }
        id
    }

    /// Where the topic's applications belong now.
    pub fn home(&self, topic: Topic) -> (TenureId, Site) {
        (self.homes[topic], self.all[self.homes[topic]].site)
    }

    /// The tenure, if an answer from its cluster still belongs to it.
    pub fn if_lasting(&self, tenure: Option<TenureId>) -> Option<TenureId> {
        tenure.filter(|id| !self.all[*id].is_superseded)
    }

    /// The tenures that followed this one, up to the first that may have begun with a loss.
    pub fn heirs(&self, id: TenureId) -> impl Iterator<Item = TenureId> {
        let later = std::iter::successors(self.all[id].successor, |id| self.all[*id].successor);
        later.take_while(|id| self.all[*id].opening != Opening::Failover)
    }

    /// Whether no loss can have come between this tenure and the end of the run.
    pub fn reaches_the_end(&self, id: TenureId) -> bool {
        self.heirs(id).last().unwrap_or(id) == self.homes[self.all[id].topic]
    }

    pub fn iter(&self) -> impl Iterator<Item = (TenureId, &Tenure)> {
        self.all.iter().enumerate()
    }
}

impl Index<TenureId> for Tenures {
    type Output = Tenure;

    fn index(&self, id: TenureId) -> &Tenure {
        &self.all[id]
    }
}
