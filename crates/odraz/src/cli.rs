//! The top of the command line.

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::admin::{Admin, AdminFlags};
use crate::failure::Failure;
use crate::{acl, cluster, demo, kip_tool, manual, mirror, output, serve, user};

/// A Kafka-compatible broker that keeps an exact, live copy of another Kafka cluster.
#[derive(Debug, Parser)]
#[command(
    name = "odraz",
    version,
    after_help = "Examples:
  odraz demo
  odraz serve --mirror kafka-1:9092
  odraz mirror describe"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: AdminFlags,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Watch a failover between two temporary clusters. Needs nothing else
    #[command(after_help = "Example:\n  odraz demo")]
    Demo,
    Serve(serve::Serve),
    #[command(subcommand)]
    Mirror(mirror::Command),
    #[command(subcommand)]
    Cluster(cluster::Command),
    #[command(subcommand)]
    Acl(acl::Command),
    #[command(subcommand)]
    User(user::Command),
    ClusterMirrors(kip_tool::KipTool),
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  odraz completions bash\n\nTo load it in bash: source <(odraz completions bash)"
    )]
    Completions {
        /// The shell
        shell: Shell,
    },
    Manual(manual::Manual),
}

impl Cli {
    pub fn run(self) -> Result<(), Failure> {
        match self.command {
            Command::Demo if self.admin != AdminFlags::default() => Err(Failure::Usage(
                "demo starts its own nodes; leave out -b, --command-config and --json".to_owned(),
            )),
            Command::Demo => block_on(tokio::runtime::Builder::new_current_thread(), demo::run()),
            Command::Serve(_) if self.admin != AdminFlags::default() => Err(Failure::Usage(
                "-b, --command-config and --json are for commands that talk to a node; \
                 serve takes --listen for its own address and --mirror for the source's"
                    .to_owned(),
            )),
            Command::Serve(serve) => serve.run(),
            Command::Mirror(command) => {
                let admin = Admin::new(&self.admin)?;
                block_on(tokio::runtime::Builder::new_current_thread(), command.run(&admin))
            }
            Command::Cluster(command) => {
                let admin = Admin::new(&self.admin)?.for_any_listener();
                block_on(tokio::runtime::Builder::new_current_thread(), command.run(&admin))
            }
            Command::Acl(command) => {
                let admin = Admin::new(&self.admin)?;
                block_on(tokio::runtime::Builder::new_current_thread(), command.run(&admin))
            }
            Command::User(command) => {
                let admin = Admin::new(&self.admin)?;
                block_on(tokio::runtime::Builder::new_current_thread(), command.run(&admin))
            }
            Command::ClusterMirrors(tool) => tool.run(&self.admin),
            Command::Manual(manual) => manual.run(Self::command()),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "odraz", &mut script);
                output::print(String::from_utf8_lossy(&script).trim_end()).map(drop)
            }
        }
    }
}

pub fn block_on(
    mut builder: tokio::runtime::Builder,
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let runtime =
        builder.enable_all().build().map_err(|error| Failure::Work(format!("cannot start: {error}")))?;
    let result = runtime.block_on(work);
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Cli, clap::Error> {
        Cli::try_parse_from(line.split_whitespace())
    }

    fn assert_examples_parse(command: &clap::Command) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<&str> = help.lines().filter(|line| line.starts_with("  odraz ")).collect();
        assert!(!examples.is_empty(), "{} has no example", command.get_name());
        for example in examples {
            parse(&example.replace('\'', "")).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
        command.get_subcommands().for_each(assert_examples_parse);
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        Cli::command().debug_assert();
        assert_examples_parse(&Cli::command());
    }

    #[test]
    fn global_flags_stand_anywhere() {
        let expected = AdminFlags { bootstrap_server: Some("a:1".into()), command_config: None, json: true };
        for line in [
            "odraz -b a:1 --json mirror list",
            "odraz mirror --json -b a:1 list",
            "odraz --json mirror list -b a:1",
        ] {
            assert_eq!(parse(line).unwrap().admin, expected, "{line}");
        }
    }

    #[test]
    fn wrong_calls_exit_with_2() {
        for line in [
            "odraz mirror pause dr",
            "odraz mirror start dr",
            "odraz mirror start dr --all --topics a",
            "odraz mirror start dr --topics a(",
            "odraz mirror start dr --topics ,",
            "odraz mirror start a/b --all",
            "odraz mirror wait dr --timeout 5",
            "odraz mirror write-back dr",
            "odraz mirror write-back dr --all --stop --yes",
            "odraz mirror switchover dr --all --back --producers-stopped",
            "odraz mirror switchover dr --all --back --no-reverse",
            "odraz mirror switchover dr --all --back --reverse-name a",
            "odraz mirror switchover dr --all --back --stores-on-nodes",
            "odraz mirror switchover dr --all --back --lift-fence",
            "odraz mirror alter dr",
            "odraz cluster add-voter node-4:9093",
            "odraz cluster forget three",
            "odraz user add ann --iterations 4095",
            "odraz user remove ann --mechanism PLAIN",
            "odraz serve --topics a",
            "odraz serve --mirror-config a",
        ] {
            assert_eq!(parse(line).map(drop).map_err(|error| error.exit_code()), Err(2), "{line}");
        }
    }
}
