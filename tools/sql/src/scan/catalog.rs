//! A snapshot's tables, for a DataFusion session of the caller's.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bergy::{ErrorKind, Snapshot};
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};

use super::Provider;
use crate::fault::external;

/// The name of the only schema, which is DataFusion's default.
const SCHEMA: &str = "public";

/// The tables of one snapshot, to be read by DataFusion.
///
/// It is a catalog with the one schema `public`, and can itself be registered as a schema. Every query
/// sees the same version; register a new catalog to see later ones.
///
/// ```no_run
/// use std::sync::Arc;
/// use bergy_sql::{Catalog, datafusion::prelude::SessionContext};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let store = bergy::Store::open("plant")?;
/// let session = SessionContext::new();
/// session.register_catalog("plant", Arc::new(Catalog::new(store.snapshot()?)?));
/// session.sql("SELECT count(*) FROM plant.public.readings").await?.show().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Catalog {
    snapshot: Snapshot,
    names: Arc<[String]>,
}

impl Catalog {
    /// The catalog keeps the snapshot's version from being vacuumed.
    pub fn new(snapshot: Snapshot) -> bergy::Result<Self> {
        Ok(Self { names: snapshot.table_names()?.into(), snapshot })
    }

    /// One table, to register by itself.
    pub fn provider(&self, name: &str) -> bergy::Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(Provider::new(self.snapshot.table(name)?)?))
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Catalog at version {}", self.snapshot.version())
    }
}

impl CatalogProvider for Catalog {
    fn schema_names(&self) -> Vec<String> {
        vec![SCHEMA.to_owned()]
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        (name == SCHEMA).then(|| Arc::new(self.clone()) as _)
    }
}

#[async_trait]
impl SchemaProvider for Catalog {
    fn table_names(&self) -> Vec<String> {
        self.names.to_vec()
    }

    async fn table(&self, name: &str) -> datafusion::common::Result<Option<Arc<dyn TableProvider>>> {
        match self.provider(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some).map_err(external),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        self.snapshot.table(name).is_ok()
    }
}
