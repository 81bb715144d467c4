//! `odraz acl list`.

use odraz_wire::acl::{Acl, AclRecord, ListAclsRequest, ListAclsResponse};
use serde::Serialize;

use crate::admin::Admin;
use crate::failure::Failure;
use crate::{output, table};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fields {
    resource_type: String,
    resource_name: String,
    pattern_type: String,
    principal: String,
    host: String,
    operation: String,
    permission: String,
}

impl From<&Acl> for Fields {
    fn from(acl: &Acl) -> Self {
        Self {
            resource_type: acl.resource_type.to_string(),
            resource_name: acl.resource_name.clone(),
            pattern_type: acl.pattern_type.to_string(),
            principal: acl.principal.clone(),
            host: acl.host.clone(),
            operation: acl.operation.to_string(),
            permission: acl.permission.to_string(),
        }
    }
}

#[derive(Debug, Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    acl: Fields,
    local: bool,
    mirrors: Vec<&'a str>,
}

/// Only Odraz answers this, which keeps the changes that follow from a Kafka cluster.
pub async fn read(admin: &Admin) -> Result<ListAclsResponse, Failure> {
    let response = admin.call(&ListAclsRequest {}).await?;
    response.error_code.into_result(response.error_message.clone())?;
    Ok(response)
}

pub async fn run(admin: &Admin, is_wanted: impl Fn(&Acl) -> bool) -> Result<(), Failure> {
    let ListAclsResponse { are_enforced, mut acls, .. } = read(admin).await?;
    if !are_enforced {
        output::notices(&["no ACL is enforced here until authorizer.class.name is set".to_owned()]);
    }
    acls.retain(|record| is_wanted(&record.acl));
    let rows = acls.iter().map(|own| Row {
        acl: (&own.acl).into(),
        local: own.is_own(),
        mirrors: own.claims.iter().map(|claim| &*claim.mirror).collect(),
    });
    admin.report(&rows.collect::<Vec<_>>(), &render(&acls))
}

fn render(records: &[AclRecord]) -> String {
    if records.is_empty() {
        return "No ACLs found".to_owned();
    }
    let cells = |record: &AclRecord| {
        let AclRecord { acl, claims, .. } = record;
        let origins = record.is_own().then(|| "local".to_owned()).into_iter();
        let origins: Vec<_> =
            origins.chain(claims.iter().map(|claim| format!("mirror {}", claim.mirror))).collect();
        [
            acl.resource(),
            acl.principal.clone(),
            acl.permission.to_string(),
            acl.operation.to_string(),
            acl.host.clone(),
            origins.join(", "),
        ]
    };
    table::render(
        ["RESOURCE", "PRINCIPAL", "PERMISSION", "OPERATION", "HOST", "ORIGIN"],
        records.iter().map(cells),
    )
}
