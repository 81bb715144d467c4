//! `odraz acl`.

mod change;
mod grant;
mod list;

use grant::{Grant, parse_principal};
use odraz_wire::acl::{Acl, Permission, ResourceType, WILDCARD};

use crate::admin::Admin;
use crate::failure::Failure;

/// Grant and list rights, those on mirrors too
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Examples:
  odraz acl add User:oncall 'ClusterMirror:*:CREATE,ALTER,DESCRIBE'
  odraz acl list")]
pub enum Command {
    /// Allow or deny a principal some operations
    #[command(after_help = "Examples:
  odraz acl add User:oncall 'ClusterMirror:*:CREATE,ALTER,DESCRIBE'
  odraz acl add User:watcher ClusterMirror:prod-dr:DESCRIBE
  odraz acl add User:billing 'Topic:orders*:READ' Group:billing:READ --host 10.1.0.0/16
  odraz acl add 'User:*' Topic:audit:DELETE --deny")]
    Add(Rights),
    /// Take back what `acl add` with the same arguments gave
    #[command(after_help = "Example:\n  odraz acl remove User:watcher ClusterMirror:prod-dr:DESCRIBE")]
    Remove(Rights),
    /// List the ACLs, and the mirrors that they came from
    #[command(
        after_help = "Examples:\n  odraz acl list\n  odraz acl list --principal User:oncall --type ClusterMirror"
    )]
    List {
        /// Only those of this principal
        #[arg(long, value_parser = parse_principal)]
        principal: Option<String>,
        /// Only those on this type of resource
        #[arg(long = "type", value_name = "TYPE")]
        resource_type: Option<ResourceType>,
    },
}

#[derive(Debug, clap::Args)]
pub struct Rights {
    /// As in User:alice. User:* is everyone
    #[arg(value_parser = parse_principal)]
    principal: String,
    /// The name * is every name, and one that ends in * is a prefix
    #[arg(required = true, value_name = "TYPE:NAME:OPERATIONS")]
    grants: Vec<Grant>,
    /// The client's IP address, or a range as in 10.1.0.0/16
    #[arg(long, default_value = WILDCARD)]
    host: String,
    /// Deny instead of allowing. A denial wins over every grant
    #[arg(long)]
    deny: bool,
    /// Take a * at the end of a name as part of the name
    #[arg(long)]
    literal: bool,
}

impl Rights {
    fn acls(&self) -> Vec<Acl> {
        let mut acls = Vec::new();
        for grant in &self.grants {
            let (pattern_type, name) = grant.pattern(self.literal);
            acls.extend(grant.operations.iter().map(|&operation| Acl {
                resource_type: grant.resource_type,
                resource_name: name.to_owned(),
                pattern_type,
                principal: self.principal.clone(),
                host: self.host.trim().to_owned(),
                operation,
                permission: if self.deny { Permission::DENY } else { Permission::ALLOW },
            }));
        }
        acls.sort();
        acls.dedup();
        acls
    }
}

impl Command {
    pub async fn run(self, admin: &Admin) -> Result<(), Failure> {
        match self {
            Self::Add(rights) => change::add(admin, rights.acls()).await,
            Self::Remove(rights) => change::remove(admin, rights.acls()).await,
            Self::List { principal, resource_type } => {
                let is_wanted = |acl: &Acl| {
                    principal.as_ref().is_none_or(|wanted| *wanted == acl.principal)
                        && resource_type.is_none_or(|wanted| wanted.selects(acl.resource_type))
                };
                list::run(admin, is_wanted).await
            }
        }
    }
}
