//! Which part of the snapshot a tab wants.

use super::history::RANGES;

#[derive(Debug, Default, PartialEq)]
pub struct Query {
    pub mirror: String,
    /// A position in [`RANGES`].
    pub range: usize,
    /// The one whose partitions are shown.
    pub topic: String,
    /// Filters are in lower case.
    pub topic_filter: String,
    pub group_filter: String,
    /// Pages count from 0.
    pub topic_page: usize,
    pub partition_page: usize,
    pub group_page: usize,
    pub event_page: usize,
    pub failover_page: usize,
}

impl Query {
    /// It comes from the address bar, where a typing error should not cost the page. What makes no sense is left out.
    pub fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (key, value) in text.split('&').filter_map(|pair| pair.split_once('=')) {
            let value = decoded(value);
            let page = value.parse().unwrap_or_default();
            match key {
                "mirror" => query.mirror = value,
                "range" => {
                    query.range = RANGES.iter().position(|(name, _)| *name == value).unwrap_or_default()
                }
                "topic" => query.topic = value,
                "topicFilter" => query.topic_filter = value.trim().to_lowercase(),
                "groupFilter" => query.group_filter = value.trim().to_lowercase(),
                "topicPage" => query.topic_page = page,
                "partitionPage" => query.partition_page = page,
                "groupPage" => query.group_page = page,
                "eventPage" => query.event_page = page,
                "failoverPage" => query.failover_page = page,
                _ => {}
            }
        }
        query
    }
}

fn decoded(value: &str) -> String {
    let value = value.replace('+', " ");
    let mut pieces = value.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let escape =
            piece.split_at_checked(2).and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        let (byte, rest) = escape.unwrap_or((b'%', piece));
        bytes.push(byte);
        bytes.extend(rest.bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_read_and_nonsense_is_left_out() {
        let query =
            Query::parse("groupFilter=%C5%BD+%3Cb%2B&topic=5%&mirror=%é%ff&range=2h&topicPage=-1&x&=");
        let (group_filter, topic, mirror) = ("ž <b+".into(), "5%".into(), "%é\u{fffd}".into());
        assert_eq!(query, Query { group_filter, topic, mirror, range: 1, ..Default::default() });
    }
}
