//! What the operator does with Kafka's own admin client.

use anyhow::{Result, ensure};
use odraz_testkit::{Admin, Client, ClientKind, RawConnection};
use odraz_wire::messages::describe_configs::{DescribeConfigsRequest, DescribeConfigsResource};

use crate::history::{PARTITIONS, Site};
use crate::operator::Console;

const MIN_MIRRORS: &str = "min.insync.mirrors";
const TOPIC_RESOURCE: i8 = 2;

fn bookmark_group(topic: &str) -> String {
    format!("{topic}-bookmark")
}

impl Console {
    fn with_admin<T>(&self, site: Site, call: impl Fn(&Admin) -> Result<T>) -> Result<T> {
        let impatient = [("request.timeout.ms", "4000"), ("default.api.timeout.ms", "10000")];
        self.persist(|| call(&Client::shared(ClientKind::Java).admin(self.bootstrap(site), &impatient)))
    }

    pub fn commit_bookmark(&self, site: Site, topic: &str, offsets: [i64; PARTITIONS]) -> Result<()> {
        let offsets =
            Vec::from_iter((0..).zip(offsets).map(|(partition, offset)| (topic, partition, offset)));
        self.with_admin(site, |admin| Ok(admin.alter_group_offsets(&bookmark_group(topic), &offsets)?))
    }

    pub fn read_bookmark(&self, site: Site, topic: &str) -> Result<[Option<i64>; PARTITIONS]> {
        let offsets = self.with_admin(site, |admin| Ok(admin.group_offsets(&bookmark_group(topic))?))?;
        Ok(std::array::from_fn(|partition| offsets.get(&(topic.to_owned(), partition as i32)).copied()))
    }

    /// Returns once every node goes by it.
    pub fn set_min_mirrors(&self, site: Site, topic: &str, count: &str) -> Result<()> {
        self.with_admin(site, |admin| Ok(admin.alter_topic_configs(topic, &[(MIN_MIRRORS, Some(count))])?))?;
        let resource = DescribeConfigsResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: topic.to_owned(),
            configuration_keys: Some(vec![MIN_MIRRORS.to_owned()]),
        };
        let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
        self.bootstrap(site).split(',').try_for_each(|node| {
            self.persist(|| {
                let described = RawConnection::try_connect(node)?.try_call(&request, 4)?;
                let mut configs = described.results.iter().flat_map(|result| &result.configs);
                ensure!(
                    configs.any(|it| it.value.as_deref() == Some(count)),
                    "{node} has not set {MIN_MIRRORS}={count}"
                );
                Ok(())
            })
        })
    }
}
