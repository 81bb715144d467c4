//! CreateAcls, DescribeAcls, DeleteAcls and ListAcls.

use odraz_metadata::Draft;
use odraz_metadata::acls::{self, Filter};
use odraz_wire::acl::*;
use odraz_wire::messages::create_acls::*;
use odraz_wire::messages::delete_acls::*;
use odraz_wire::messages::describe_acls::*;
use odraz_wire::{ApiError, ErrorCode};
use tracing::{info, warn};

use super::Call;
use super::cluster_admin::latest_image;
use crate::access::explained_once;

/// Kafka's bound on the records of one change.
const MAX_CHANGES_PER_REQUEST: usize = 10_000;
/// Each filter reads every ACL.
const MAX_FILTERS_PER_REQUEST: usize = 10_000;

/// DescribeAcls and DeleteAcls have the same fields for a filter.
macro_rules! filter {
    ($fields:expr) => {{
        let fields = $fields;
        Filter {
            resource_type: ResourceType(fields.resource_type_filter),
            resource_name: fields.resource_name_filter,
            pattern_type: PatternType(fields.pattern_type_filter),
            principal: fields.principal_filter,
            host: fields.host_filter,
            operation: Operation(fields.operation),
            permission: Permission(fields.permission_type),
        }
    }};
}

fn require_authorizer(call: &Call<'_>) -> Result<(), ApiError> {
    if call.node.settings.access.has_authorizer {
        return Ok(());
    }
    Err(ErrorCode::SECURITY_DISABLED.because(
        "this cluster checks no ACLs; start its nodes with \
         authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    ))
}

fn check_size(count: usize, limit: usize) -> Result<(), ApiError> {
    if count > limit {
        return Err(ErrorCode::POLICY_VIOLATION
            .because(format!("one request may concern {limit} ACLs, not {count}; send it in parts")));
    }
    Ok(())
}

pub async fn create(call: &Call<'_>, request: CreateAclsRequest) -> CreateAclsResponse {
    let wanted = Vec::from_iter(request.creations.into_iter().map(|creation| Acl {
        resource_type: ResourceType(creation.resource_type),
        resource_name: creation.resource_name,
        pattern_type: PatternType(creation.resource_pattern_type),
        principal: creation.principal,
        host: creation.host,
        operation: Operation(creation.operation),
        permission: Permission(creation.permission_type),
    }));
    let created = async {
        require_authorizer(call)?;
        check_size(wanted.len(), MAX_CHANGES_PER_REQUEST)?;
        call.node.update(|draft| Ok(wanted.iter().map(|acl| acls::create(draft, acl)).collect())).await
    };
    let results: Vec<_> =
        created.await.unwrap_or_else(|error| explained_once(error).map(Err).take(wanted.len()).collect());
    let results = wanted.iter().zip(results).map(|(acl, result)| {
        if result.is_ok() {
            info!("{:?} created the ACL {:?}", call.peer.principal(), acl.to_string());
        }
        let (error_code, error_message) = ApiError::fields(&result);
        AclCreationResult { error_code, error_message }
    });
    CreateAclsResponse { results: results.collect(), ..Default::default() }
}

pub async fn describe(call: &Call<'_>, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let filter = filter!(request);
    if let Err(error) = require_authorizer(call).and_then(|()| filter.check()) {
        return DescribeAclsResponse {
            error_code: error.code,
            error_message: Some(error.message),
            ..Default::default()
        };
    }
    let mut resources = Vec::<DescribeAclsResource>::new();
    for AclRecord { acl, .. } in
        latest_image(call.node).await.acls.iter().filter(|own| filter.selects(&own.acl))
    {
        let (resource_type, pattern_type) = (acl.resource_type.0, acl.pattern_type.0);
        let entry = AclDescription {
            principal: acl.principal.clone(),
            host: acl.host.clone(),
            operation: acl.operation.0,
            permission_type: acl.permission.0,
        };
        let is_own = |last: &&mut DescribeAclsResource| {
            (last.resource_type, last.pattern_type, &last.resource_name)
                == (resource_type, pattern_type, &acl.resource_name)
        };
        match resources.last_mut().filter(is_own) {
            Some(last) => last.acls.push(entry),
            None => resources.push(DescribeAclsResource {
                resource_type,
                resource_name: acl.resource_name.clone(),
                pattern_type,
                acls: vec![entry],
            }),
        }
    }
    DescribeAclsResponse { resources, ..Default::default() }
}

pub async fn list(call: &Call<'_>, _: ListAclsRequest) -> ListAclsResponse {
    ListAclsResponse {
        are_enforced: call.node.settings.access.has_authorizer,
        acls: latest_image(call.node).await.acls.iter().cloned().collect(),
        ..Default::default()
    }
}

pub async fn delete(call: &Call<'_>, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let filters: Vec<_> = request.filters.into_iter().map(|fields| filter!(fields)).collect();
    let decide = |draft: &mut Draft| {
        let (image, mut results, mut count) = (draft.image().clone(), Vec::new(), 0);
        for filter in &filters {
            let result = acls::delete(draft, &image, filter);
            count += result.as_ref().map_or(0, Vec::len);
            check_size(count, MAX_CHANGES_PER_REQUEST)?;
            results.push(result);
        }
        Ok(results)
    };
    let deleted = async {
        require_authorizer(call)?;
        check_size(filters.len(), MAX_FILTERS_PER_REQUEST)?;
        call.node.update(decide).await
    };
    let results =
        deleted.await.unwrap_or_else(|error| explained_once(error).map(Err).take(filters.len()).collect());
    let filter_results = results.into_iter().map(|result| {
        let (error_code, error_message) = ApiError::fields(&result);
        let matching_acls = result.into_iter().flatten().map(|record| deleted_acl(call, record)).collect();
        DeleteAclsFilterResult { error_code, error_message, matching_acls }
    });
    DeleteAclsResponse { filter_results: filter_results.collect(), ..Default::default() }
}

fn deleted_acl(call: &Call<'_>, AclRecord { acl, claims, .. }: AclRecord) -> DeleteAclsMatchingAcl {
    let deed = format!("{:?} deleted the ACL {:?}", call.peer.principal(), acl.to_string());
    match claims.first().map(|claim| &claim.mirror) {
        Some(mirror) => warn!(
            "{deed}, which mirror {mirror} brings back unless the source revokes it or acls.exclude covers it"
        ),
        None => info!("{deed}"),
    }
    DeleteAclsMatchingAcl {
        resource_type: acl.resource_type.0,
        resource_name: acl.resource_name,
        pattern_type: acl.pattern_type.0,
        principal: acl.principal,
        host: acl.host,
        operation: acl.operation.0,
        permission_type: acl.permission.0,
        ..Default::default()
    }
}
