//! What ties a request to its key, its versions and its response.

use crate::Wire;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Api {
    pub name: &'static str,
    pub key: i16,
    /// The versions that the codec knows. A node may advertise fewer.
    pub min_version: i16,
    pub max_version: i16,
    pub first_flexible_version: i16,
}

impl Api {
    pub const fn is_flexible(&self, version: i16) -> bool {
        version >= self.first_flexible_version
    }
}

pub trait Request: Wire + Send + Sync + 'static {
    const API: Api;
    type Response: Wire + Send + Sync + 'static;
}
