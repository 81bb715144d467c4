//! `odraz manual`: the reference of the command line, made from its definitions.

mod markdown;
mod outline;
mod roff;

use jiff::Timestamp;

use crate::failure::Failure;
use crate::output;

const DESCRIPTION: &str = "Odraz copies an Apache Kafka cluster with the same bytes, offsets and topic IDs, along \
    with topic configs, group offsets and ACLs, and takes over when that cluster dies. Topics, groups, configs and \
    ordinary ACLs are managed with Kafka's own tools.";

const HABITS: [&str; 3] = [
    "Results go to standard output, and progress and errors to standard error. A command that is repeated does no \
     harm. Each takes --help.",
    "PATTERNS are comma-separated names, or regular expressions that match the whole name. A duration D is written \
     like 90s or 5m.",
    "Properties files are read as Java reads them, and also with a byte-order mark, CRLF, trailing spaces, or keys \
     and fixed words in another letter case. In a value, ${env:NAME} stands for an environment variable, and \
     ${file:PATH:KEY} for a value in another such file.",
];

const EXIT_STATUS: [(&str, &str); 3] = [
    ("0", "Success."),
    ("1", "The work failed, or a check found a problem."),
    (
        "2",
        "The call or a setting is wrong. Under the name kafka-cluster-mirrors.sh that is 1 too, as in Kafka.",
    ),
];

const ENVIRONMENT: [(&str, &str); 9] = [
    ("ODRAZ_BOOTSTRAP_SERVER", "The cluster that commands talk to when -b is left out."),
    ("ODRAZ_LOG", "The level of a node's log: off, error, warn, info (the default), debug or trace."),
    ("ODRAZ_LOG_FORMAT", "How a node's log is written when --log-format is left out: text or json."),
    ("NO_COLOR", "Turns colour off, unless it is empty."),
    ("SSL_CERT_FILE, SSL_CERT_DIR", "The certificates to trust when the settings name no trust store."),
    ("AWS_*", "The credentials and region for a login to Amazon MSK, named as for Amazon's own tools."),
    ("KRB5_CONFIG", "The Kerberos configuration, in a build with the feature gssapi."),
    ("TMPDIR", "Where the demo keeps its clusters."),
    ("SOURCE_DATE_EPOCH", "The date of the man page, in seconds since 1970."),
];

/// Print the man page
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  odraz manual\n\nTo read it, pipe it into: man -l -")]
pub struct Manual {
    /// Print it as Markdown
    #[arg(long)]
    markdown: bool,
}

impl Manual {
    pub fn run(self, root: clap::Command) -> Result<(), Failure> {
        let outline = outline::Outline::of(root);
        let text = if self.markdown { markdown::render(&outline) } else { roff::render(&outline, date()) };
        output::print(text.trim_end()).map(drop)
    }
}

/// Packagers set the variable, so that two builds give the same page.
fn date() -> Timestamp {
    let seconds = std::env::var("SOURCE_DATE_EPOCH").ok().and_then(|text| text.parse().ok());
    seconds.and_then(|seconds| Timestamp::from_second(seconds).ok()).unwrap_or_else(Timestamp::now)
}
