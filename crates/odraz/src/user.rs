//! `odraz user`. A password never leaves this process: the node gets only a salted hash.

use std::io::{IsTerminal, Read};
use std::num::NonZeroU32;

use odraz_sasl::scram::{Hash, MAX_ITERATIONS, MIN_ITERATIONS};
use odraz_sasl::server::{HASHES, code_of, hash_of, new_salt};
use odraz_settings::properties::resolve_placeholders;
use odraz_wire::ErrorCode;
use odraz_wire::messages::DescribeUserScramCredentialsRequest;
use odraz_wire::messages::alter_user_scram_credentials::*;
use serde::Serialize;
use serde_json::json;

use crate::admin::Admin;
use crate::failure::Failure;
use crate::output::escaped;
use crate::table;

const MAX_PASSWORD_BYTES: usize = 4096;

/// Manage the users of SCRAM-SHA-256 and SCRAM-SHA-512
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Examples:
  odraz user add alice
  odraz user list --command-config admin.properties")]
pub enum Command {
    /// Add a user, or change its password
    ///
    /// Asks for the password on a terminal, and otherwise reads it from standard input.
    #[command(after_help = "Examples:
  odraz user add alice
  odraz user add alice --password '${env:ALICE_PASSWORD}' --mechanism SCRAM-SHA-512")]
    Add {
        #[command(flatten)]
        target: Target,
        /// Where the password is: '${env:NAME}' or '${file:PATH:KEY}'
        #[arg(long, value_name = "PLACEHOLDER", allow_hyphen_values = true)]
        password: Option<String>,
        /// How often the password is hashed, from 4096 to 16384
        #[arg(long, value_name = "N", default_value = "4096", value_parser = parse_iterations)]
        iterations: NonZeroU32,
    },
    /// Remove a user. Its open connections go on until their sessions end
    #[command(after_help = "Example:\n  odraz user remove alice")]
    Remove {
        #[command(flatten)]
        target: Target,
        /// Also if this command has logged in as that user
        #[arg(long)]
        yes: bool,
    },
    /// Show the users and their mechanisms
    #[command(after_help = "Example:\n  odraz user list --json")]
    List,
}

#[derive(Debug, clap::Args)]
pub struct Target {
    /// The user, without `User:`
    #[arg(value_parser = parse_name)]
    name: String,
    /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both]
    #[arg(long, value_parser = parse_mechanism)]
    mechanism: Option<Hash>,
}

impl Target {
    fn hashes(&self) -> Vec<Hash> {
        self.mechanism.map_or(HASHES.into(), |hash| vec![hash])
    }
}

#[derive(Serialize)]
struct Row {
    user: String,
    mechanism: Option<&'static str>,
    iterations: i32,
}

impl Command {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        match self {
            Self::Add { target, password, iterations } => add(admin, &target, password, iterations).await,
            Self::Remove { target, yes: false } if admin.scram_user() == Some(&target.name) => {
                Err(Failure::Usage(format!(
                    "you are logged in as {}, and would be locked out; use another administrator's login, or add --yes",
                    escaped(&target.name)
                )))
            }
            Self::Remove { target, .. } => remove(admin, &target).await,
            Self::List => list(admin).await,
        }
    }
}

async fn add(
    admin: &Admin,
    target: &Target,
    placeholder: Option<String>,
    iterations: NonZeroU32,
) -> Result<(), Failure> {
    if target.name.trim() != target.name || target.name.starts_with("User:") {
        return Err(Failure::Usage(
            "give the name that the user logs in with, without User: or spaces around it".into(),
        ));
    }
    let password = read_password(placeholder, &target.name)?;
    // A request may name a user only once.
    for hash in target.hashes() {
        let salt = new_salt();
        let upsertion = ScramCredentialUpsertion {
            name: target.name.clone(),
            mechanism: code_of(hash),
            iterations: iterations.get() as i32,
            salted_password: hash.salted_password(password.as_bytes(), &salt, iterations).into(),
            salt: salt.into(),
        };
        alter(admin, Vec::new(), vec![upsertion]).await?;
    }
    report(admin, target, &target.hashes(), "can log in with")
}

async fn remove(admin: &Admin, target: &Target) -> Result<(), Failure> {
    let mut removed = Vec::new();
    for hash in target.hashes() {
        let deletion = ScramCredentialDeletion { name: target.name.clone(), mechanism: code_of(hash) };
        match alter(admin, vec![deletion], Vec::new()).await {
            Ok(()) => removed.push(hash),
            Err(Failure::Refused(error)) if error.code == ErrorCode::RESOURCE_NOT_FOUND => {}
            Err(failure) => return Err(failure),
        }
    }
    report(admin, target, &removed, "can no longer log in with")
}

async fn alter(
    admin: &Admin,
    deletions: Vec<ScramCredentialDeletion>,
    upsertions: Vec<ScramCredentialUpsertion>,
) -> Result<(), Failure> {
    let response = admin.call(&AlterUserScramCredentialsRequest { deletions, upsertions }).await?;
    Ok(response
        .results
        .into_iter()
        .try_for_each(|result| result.error_code.into_result(result.error_message))?)
}

fn report(admin: &Admin, target: &Target, changed: &[Hash], effect: &str) -> Result<(), Failure> {
    let names = |hashes: &[Hash]| hashes.iter().map(|hash| hash.mechanism().name()).collect::<Vec<_>>();
    let user = escaped(&target.name);
    let text = match changed {
        [] => format!("There is no user {user} with {}.", names(&target.hashes()).join(" or ")),
        _ => format!("User {user} {effect} {}.", names(changed).join(" and ")),
    };
    admin.report(
        &json!({"user": target.name, "mechanisms": names(changed), "changed": !changed.is_empty()}),
        &text,
    )
}

async fn list(admin: &Admin) -> Result<(), Failure> {
    let response = admin.call(&DescribeUserScramCredentialsRequest { users: None }).await?;
    response.error_code.into_result(response.error_message)?;
    let rows = response.results.iter().flat_map(|result| {
        result.credential_infos.iter().map(|info| Row {
            user: result.user.clone(),
            mechanism: hash_of(info.mechanism).map(|hash| hash.mechanism().name()),
            iterations: info.iterations,
        })
    });
    let rows: Vec<Row> = rows.collect();
    let cells =
        rows.iter().map(|row| [row.user.clone(), table::cell(row.mechanism), row.iterations.to_string()]);
    match rows.is_empty() {
        true => admin.report(&rows, "There are no users. Add one with `odraz user add NAME`."),
        false => admin.report(&rows, &table::render(["USER", "MECHANISM", "ITERATIONS"], cells)),
    }
}

fn read_password(placeholder: Option<String>, user: &str) -> Result<String, Failure> {
    let usage = |problem: &str| Failure::Usage(problem.to_owned());
    let password = match placeholder {
        Some(text) => Some(resolve_placeholders("--password", &text)?).filter(|found| *found != text).ok_or_else(|| {
            usage(
                "others can see a command line, so --password takes only '${env:NAME}' or '${file:PATH:KEY}', in \
                 single quotes; or leave it out, and be asked",
            )
        })?,
        None if std::io::stdin().is_terminal() => {
            let typed = ask(&format!("Password for {}: ", escaped(user)))?;
            Some(ask("Once more: ")?).filter(|again| *again == typed).ok_or_else(|| usage("the two passwords differ"))?
        }
        None => {
            let mut text = String::new();
            let read = std::io::stdin().take(MAX_PASSWORD_BYTES as u64 + 1).read_to_string(&mut text);
            read.map_err(|error| usage(&format!("cannot read the password from standard input: {error}")))?;
            text
        }
    };
    let line = password.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    if line.is_empty() || password.len() > MAX_PASSWORD_BYTES || line.contains(['\r', '\n', '\0']) {
        return Err(usage(&format!(
            "give the password as one line of 1 to {MAX_PASSWORD_BYTES} bytes in UTF-8"
        )));
    }
    Ok(line.to_owned())
}

fn ask(prompt: &str) -> Result<String, Failure> {
    let terminal = console::Term::stderr();
    let typed = terminal.write_str(prompt).and_then(|()| terminal.read_secure_line());
    typed.map_err(|error| Failure::Work(format!("cannot ask for the password: {error}")))
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("the name is empty") } else { Ok(text.to_owned()) }
}

fn parse_mechanism(text: &str) -> Result<Hash, &'static str> {
    text.parse()
        .ok()
        .and_then(Hash::of)
        .ok_or("write SCRAM-SHA-256 or SCRAM-SHA-512; the users of PLAIN are in a node's file")
}

fn parse_iterations(text: &str) -> Result<NonZeroU32, String> {
    let count = text
        .parse::<NonZeroU32>()
        .ok()
        .filter(|count| (MIN_ITERATIONS..=MAX_ITERATIONS).contains(&count.get()));
    count.ok_or_else(|| format!("write a number from {MIN_ITERATIONS} to {MAX_ITERATIONS}"))
}
